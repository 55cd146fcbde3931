"""A finite MDP as an env, and a table as a network, so that the real training code runs on them."""

import bisect
import random

import numpy as np
import torch
from torch import Tensor

from atari_empi.envs.interface import Step
from atari_empi.networks import ActorCritic
from atari_empi.tabular.mdp import MDP


class TabularEnv:
    """Observes the state's index. Reaching an end state terminates the episode."""

    def __init__(self, mdp: MDP, seed: int | str) -> None:
        self._random = random.Random(seed)
        self._start = mdp.start.cumsum(-1).numpy()
        self._transitions = mdp.transitions.cumsum(-1).numpy()
        self._rewards = mdp.rewards.numpy()
        self._ends = mdp.end_states().tolist()
        self._enter(self._draw(self._start))

    def _draw(self, cumulative: np.ndarray) -> int:
        return bisect.bisect(cumulative, self._random.random() * cumulative[-1])

    def _enter(self, state: int) -> None:
        self._state = state
        self.observation = np.array(state)

    def send(self, action: int) -> None:
        self._action = action

    def receive(self) -> Step:
        following = self._draw(self._transitions[self._state, self._action])
        step = Step(self._rewards[self._state, self._action, following], self._ends[following])
        self._enter(self._draw(self._start) if step.terminated else following)
        return step


class _OneHot(torch.nn.Module):
    def __init__(self, states: int) -> None:
        super().__init__()
        self.states = states

    def forward(self, states: Tensor) -> Tensor:
        return torch.nn.functional.one_hot(states, self.states).double()


class LookupNetwork(ActorCritic):
    """A logit for each state and action and a value for each state, all starting at zero."""

    def __init__(self, mdp: MDP) -> None:
        super().__init__(mdp.actions, mdp.states, _OneHot(mdp.states))
        self.double()
        for parameter in self.parameters():
            torch.nn.init.zeros_(parameter)

    def policy(self) -> Tensor:
        return self.batch_log_probs(torch.arange(self.features)).exp()

    def set_values(self, values: Tensor) -> None:
        self.heads["value"].load_state_dict({"weight": values.unsqueeze(0), "bias": torch.zeros(1)})
