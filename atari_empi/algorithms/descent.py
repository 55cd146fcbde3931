"""The minibatch loop that the algorithms share: shuffled epochs of clipped Adam steps."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

from atari_empi.algorithms.adam import Adam
from atari_empi.algorithms.base import Context, require_finite
from atari_empi.fast.cuda_graphs import Graphed
from atari_empi.lazy import torch

if TYPE_CHECKING:
    from torch import Tensor

    Loss = Callable[..., tuple[Tensor, dict[str, Tensor]]]


def value_loss(values: Tensor, returns: Tensor) -> Tensor:
    return (values - returns).square().mean() / 2


class Descent:
    """Minimises `loss`, which maps a minibatch's columns to a scalar and the terms to log.

    `loss` must not read a tensor's value on the host, or a GPU would stall at every step.
    """

    def __init__(
        self,
        loss: Loss,
        parameters: Sequence[Tensor],
        context: Context,
        *,
        epochs: int,
        minibatch_size: int,
        learning_rate: float,
        max_grad_norm: float,
    ) -> None:
        self._loss = loss
        self._parameters = list(parameters)
        self._generator = context.generator
        self._epochs = epochs
        self._minibatch_size = minibatch_size
        self._learning_rate = learning_rate
        self._max_grad_norm = max_grad_norm
        self._device = self._parameters[0].device
        self._adam = Adam(self._parameters, capturable=context.cuda_graphs)
        self._step: Callable[..., dict[str, Tensor]] = (
            Graphed(self._descend) if context.cuda_graphs else self._descend
        )

    def run(self, columns: Sequence[Tensor], progress: float) -> dict[str, float]:
        """Train on `columns`, one row per sample, and return the logged terms' means."""
        rate = self._learning_rate * (1 - progress)
        self._adam.set_rate(rate)
        names, means = self.run_epochs(columns)
        metrics = dict(zip(names, means.tolist(), strict=True))
        require_finite(metrics)
        return {**metrics, "optimizer/learning_rate": rate}

    def run_epochs(self, columns: Sequence[Tensor]) -> tuple[list[str], Tensor]:
        """The part of `run` that never waits for the device."""
        count = len(columns[0])
        orders = [torch.randperm(count, generator=self._generator) for _ in range(self._epochs)]
        history = []
        for rows in torch.cat(orders).to(self._device).split(self._minibatch_size):
            terms = self._step(*(column.index_select(0, rows) for column in columns))
            history.append(torch.stack([*terms.values()]))
        return list(terms), torch.stack(history).mean(0)

    def _descend(self, *minibatch: Tensor) -> dict[str, Tensor]:
        for parameter in self._parameters:
            parameter.grad = None
        loss, terms = self._loss(*minibatch)
        loss.backward()
        norm = torch.nn.utils.clip_grad_norm_(self._parameters, self._max_grad_norm)
        self._adam.step()
        return {
            **{name: term.detach() for name, term in terms.items()},
            "optimizer/grad_norm": norm,
        }

    def state_dict(self) -> dict[str, Any]:
        return self._adam.state_dict()

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self._adam.load_state_dict(state)
