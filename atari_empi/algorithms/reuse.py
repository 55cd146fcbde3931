"""Sample reuse: the newest few batches, each judged anew by today's policy and critic."""

import dataclasses
import zlib
from collections import deque
from typing import Any

import torch
from torch import Tensor

from atari_empi.algorithms.base import Context
from atari_empi.bounds import taken
from atari_empi.networks import ActorCritic
from atari_empi.training.batch import Batch, Trajectories, assess

_FIELDS = [field.name for field in dataclasses.fields(Trajectories)]


class Window:
    def __init__(self, length: int, network: ActorCritic, context: Context) -> None:
        self._network, self._context = network, context
        self._older: deque[tuple[Trajectories, Tensor]] = deque(maxlen=length - 1)

    def advance(self, fresh: Batch) -> Batch:
        """`fresh` and then the older batches, newest first, as one. `fresh` then joins them."""
        gamma, gae_lambda = self._context.gamma, self._context.gae_lambda
        older = [
            assess(steps, self._network, gamma, gae_lambda, acted=acted)
            for steps, acted in self._older
        ]
        steps = Trajectories(**{name: getattr(fresh, name) for name in _FIELDS})
        self._older.appendleft((steps, taken(fresh.log_probs, fresh.actions)))
        return _joined([fresh, *older]) if older else fresh

    def state_dict(self) -> list[dict[str, Any]]:
        return [
            vars(steps) | {"observations": _compressed(steps.observations), "acted": acted}
            for steps, acted in self._older
        ]

    def load_state_dict(self, state: list[dict[str, Any]]) -> None:
        self._older.clear()
        for saved in state:
            columns = saved | {
                "observations": _expanded(saved["observations"], saved["cut_observations"])
            }
            columns.setdefault("idle_steps", torch.zeros_like(saved["actions"]))  # format 2
            moved = {
                name: columns[name].to(self._network.device) for name in columns.keys() - {"envs"}
            }
            acted = moved.pop("acted")
            self._older.append((Trajectories(**moved, envs=saved["envs"]), acted))


def _joined(batches: list[Batch]) -> Batch:
    shifted = [
        vars(batch) | {"cut_rows": batch.cut_rows + index * len(batch)}
        for index, batch in enumerate(batches)
    ]
    names = shifted[0].keys() - {"envs"}
    columns = {name: torch.cat([each[name] for each in shifted]) for name in names}
    return Batch(**columns, envs=batches[0].envs)


def _compressed(observations: Tensor) -> Tensor:
    """Stacks of frames repeat so much that they would otherwise be most of a checkpoint."""
    data = zlib.compress(observations.cpu().numpy().data, level=1)
    return torch.frombuffer(bytearray(data), dtype=torch.uint8)


def _expanded(compressed: Tensor, like: Tensor) -> Tensor:
    data = bytearray(zlib.decompress(compressed.cpu().numpy().data))
    return torch.frombuffer(data, dtype=like.dtype).view(-1, *like.shape[1:])
