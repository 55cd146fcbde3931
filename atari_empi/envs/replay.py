"""Saving and restoring emulators by replaying their actions; ALE's own snapshots are not exact."""

import zlib
from collections.abc import Callable, Sequence
from typing import Any

import torch

from atari_empi.envs.atari import AtariEnv
from atari_empi.errors import Interrupted


def _fingerprint(env: AtariEnv) -> int:
    return zlib.crc32(env.observation.tobytes() + repr(env.score).encode())


def save_envs(envs: Sequence[AtariEnv]) -> list[dict[str, Any]]:
    return [
        {
            "seeds_used": env.seeds_used,
            "actions": torch.tensor(env.actions, dtype=torch.uint8),
            "fingerprint": _fingerprint(env),
        }
        for env in envs
    ]


def restore_envs(
    envs: Sequence[AtariEnv],
    states: Sequence[dict[str, Any]],
    should_stop: Callable[[], bool] = lambda: False,
) -> list[int]:
    """Replay `states`. Returns the envs that ended up elsewhere, which begin a new game instead."""
    for env, state in zip(envs, states, strict=True):
        env.restart(state["seeds_used"])
    logs = [state["actions"].tolist() for state in states]
    for time in range(max(map(len, logs))):
        if should_stop():
            raise Interrupted
        playing = [(env, log[time]) for env, log in zip(envs, logs, strict=True) if time < len(log)]
        for env, action in playing:
            env.send(action)
        for env, _ in playing:
            env.receive()
    strayed = [i for i, env in enumerate(envs) if _fingerprint(env) != states[i]["fingerprint"]]
    for index in strayed:
        envs[index].restart(states[index]["seeds_used"] + 1)
    return strayed
