"""Ready-made MDPs."""

from typing import Any

import numpy as np

from atari_empi.errors import UserError
from atari_empi.tabular.mdp import MDP


def garnet(
    states: int,
    actions: int,
    gamma: float,
    *,
    branching: int = 3,
    end_probability: float = 0.0,
    seed: int | np.random.Generator = 0,
    batch: tuple[int, ...] = (),
) -> MDP:
    """A random MDP: each action leads to `branching` states and pays between −1 and 1.

    With an `end_probability`, the last state is an end that each step reaches about that often.
    """
    live = states - (end_probability > 0)
    if not 1 <= branching <= live:
        raise UserError(f"branching: must be from 1 to {live}, got {branching}")
    random = np.random.default_rng(seed)
    shape = (*batch, states, actions, states)
    reachable = random.random((*shape[:-1], live)).argsort(-1) < branching
    transitions = np.zeros(shape)
    transitions[..., :live] = reachable * random.exponential(size=reachable.shape)
    transitions /= transitions.sum(-1, keepdims=True)
    rewards = random.uniform(-1, 1, shape)
    start = np.zeros((*batch, states))
    start[..., :live] = random.dirichlet(np.ones(live), batch)
    if end_probability > 0:
        ends = (end_probability * random.uniform(0, 2, (*shape[:-1], 1))).clip(max=1)
        ends[..., -1, :, :] = 1
        transitions = (1 - ends) * transitions + ends * np.eye(states)[-1]
        rewards[..., -1, :, :] = 0
    return MDP(transitions, rewards, start, gamma)


def chain(length: int, gamma: float, slip: float = 0.1) -> MDP:
    """Action 1 walks toward a reward of 1 at the far end; action 0 goes home for 0.02.

    With probability `slip`, the other action happens.
    """
    transitions, rewards = np.zeros((2, length, 2, length))
    for state in range(length):
        transitions[state, :, 0] += (1 - slip, slip)
        transitions[state, :, min(state + 1, length - 1)] += (slip, 1 - slip)
    rewards[:, :, 0] = 0.02
    rewards[-1, :, -1] = 1
    return MDP(transitions, rewards, np.eye(length)[0], gamma)


def cliff(rows: int, columns: int, gamma: float, wind: float = 0.05) -> MDP:
    """A gridworld from the bottom left corner to the bottom right, which pays 1.

    The cells between them are a cliff that costs 1. Both lead to the end state, which is the last.
    Actions are up, right, down and left; with probability `wind` the move is random.
    """
    end = rows * columns
    transitions, rewards = np.zeros((2, end + 1, 4, end + 1))
    transitions[end, :, end] = 1
    for row, column in np.ndindex(rows, columns):
        state = row * columns + column
        if row == rows - 1 and column > 0:
            transitions[state, :, end] = 1
            rewards[state, :, end] = 1 if column == columns - 1 else -1
            continue
        for move, (down, right) in enumerate([(-1, 0), (0, 1), (1, 0), (0, -1)]):
            cell = np.ravel_multi_index((row + down, column + right), (rows, columns), mode="clip")
            transitions[state, :, cell] += wind / 4 + (1 - wind) * np.eye(4)[move]
    return MDP(transitions, rewards, np.eye(end + 1)[end - columns], gamma)


def from_gymnasium(name: str, gamma: float, **options: Any) -> MDP:
    """Load a toy-text env, such as FrozenLake-v1, from its transition table.

    Every terminating transition goes to an added end state, because the tables' own goals do not
    all absorb. Outcomes that share a next state share their mean reward.
    """
    import gymnasium

    try:
        env: Any = gymnasium.make(name, **options).unwrapped
    except gymnasium.error.Error as error:
        raise UserError(f"cannot load {name!r}: {error}") from error
    if not hasattr(env, "P"):
        raise UserError(f"{name} has no transition table; toy-text envs such as FrozenLake-v1 do")
    end = len(env.P)
    transitions, payouts = np.zeros((2, end + 1, env.action_space.n, end + 1))
    transitions[end, :, end] = 1
    for state, by_action in env.P.items():
        for action, outcomes in by_action.items():
            for probability, following, reward, terminated in outcomes:
                cell = (state, action, end if terminated else following)
                transitions[cell] += probability
                payouts[cell] += probability * reward
    rewards = payouts / np.where(transitions > 0, transitions, 1)
    return MDP(transitions, rewards, np.append(env.initial_state_distrib, 0), gamma)
