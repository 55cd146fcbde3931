"""The minibatch loop that the algorithms share: shuffled epochs of clipped Adam steps."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor

from atari_empi.algorithms.base import Context, require_finite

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
        self._adam = torch.optim.Adam(
            self._parameters,
            # A captured graph only sees a changing rate if it lives on the device.
            lr=torch.zeros((), device=self._device) if context.capture else 0.0,
            eps=1e-5,
            fused=self._device.type in ("cpu", "cuda"),
            capturable=bool(context.capture),
        )
        self._step: Callable[..., dict[str, Tensor]] = (
            context.capture(self._descend) if context.capture else self._descend
        )

    def run(
        self, columns: Sequence[Tensor], progress: float, epoch: int | None = None
    ) -> dict[str, float]:
        """Train on `columns`, one row per sample, and return the logged terms' means.

        An epoch is `epoch` rows, by default all. Epochs that do not add up to a pass over all the
        rows go to the first ones.
        """
        rate = self._learning_rate * (1 - progress)
        (group,) = self._adam.param_groups
        group["lr"] = group["lr"].fill_(rate) if group["capturable"] else rate
        names, means = self.run_epochs(columns, epoch)
        metrics = dict(zip(names, means.tolist(), strict=True))
        require_finite(metrics)
        return {**metrics, "optimizer/learning_rate": rate}

    def run_epochs(
        self, columns: Sequence[Tensor], epoch: int | None = None
    ) -> tuple[list[str], Tensor]:
        """The part of `run` that never waits for the device."""
        count = len(columns[0])
        total = self._epochs * (epoch or count)
        sizes = [min(count, total - done) for done in range(0, total, count)]
        orders = [torch.randperm(size, generator=self._generator) for size in sizes]
        history = []
        for rows in torch.cat(orders).to(self._device).split(self._minibatch_size):
            terms = self._step(*(column.index_select(0, rows) for column in columns))
            history.append(torch.stack([*terms.values()]))
        return list(terms), torch.stack(history).mean(0)

    def _descend(self, *minibatch: Tensor) -> dict[str, Tensor]:
        self._adam.zero_grad()
        loss, terms = self._loss(*minibatch)
        loss.backward()
        norm = torch.nn.utils.clip_grad_norm_(self._parameters, self._max_grad_norm)
        self._adam.step()
        return {
            **{name: term.detach() for name, term in terms.items()},
            "optimizer/grad_norm": norm,
        }

    def state_dict(self) -> dict[str, Any]:
        """Adam's moments, without its switches, which belong to one device."""
        return {"moments": self._adam.state_dict()["state"]}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self._adam.load_state_dict(self._adam.state_dict() | {"state": state["moments"]})
