"""PyTorch's fused Adam, without `torch.optim.Optimizer`.

Building an Optimizer imports torch.compile, which more than doubles the time to start or resume a
run, and its saved state holds switches that belong to one device.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from atari_empi.lazy import torch

if TYPE_CHECKING:
    from torch import Tensor


class Adam:
    def __init__(self, parameters: Sequence[Tensor], capturable: bool = False) -> None:
        device = parameters[0].device
        self._parameters = parameters
        self._capturable = capturable
        self._fused = device.type in ("cpu", "cuda")
        # A captured graph only sees a changing rate if it lives on the device.
        self._rate: Any = torch.zeros((), device=device) if capturable else 0.0
        counts_on = device if self._fused else "cpu"
        self._state = {
            "means": [torch.zeros_like(parameter) for parameter in parameters],
            "squares": [torch.zeros_like(parameter) for parameter in parameters],
            "steps": [torch.zeros((), device=counts_on) for _ in parameters],
        }

    def set_rate(self, rate: float) -> None:
        self._rate = self._rate.fill_(rate) if self._capturable else rate

    def step(self) -> None:
        from torch.optim.adam import adam

        gradients = [torch.zeros_like(p) if p.grad is None else p.grad for p in self._parameters]
        with torch.no_grad():
            adam(
                list(self._parameters),
                gradients,
                exp_avgs=self._state["means"],
                exp_avg_sqs=self._state["squares"],
                max_exp_avg_sqs=[],
                state_steps=self._state["steps"],
                fused=self._fused,
                capturable=self._capturable,
                lr=self._rate,
                beta1=0.9,
                beta2=0.999,
                eps=1e-5,
                weight_decay=0.0,
                amsgrad=False,
                maximize=False,
            )

    def state_dict(self) -> dict[str, Any]:
        return dict(self._state)

    def load_state_dict(self, state: dict[str, Any]) -> None:
        for name, tensors in self._state.items():
            for tensor, saved in zip(tensors, state[name], strict=True):
                tensor.copy_(saved)
