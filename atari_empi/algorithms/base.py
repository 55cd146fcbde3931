"""What an algorithm is. It knows nothing of envs, files or W&B."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple

from torch import Generator, Tensor

from atari_empi.algorithms.settings import AlgorithmSettings
from atari_empi.errors import Diverged
from atari_empi.networks import ActorCritic
from atari_empi.training.batch import Batch


@dataclass(frozen=True)
class Context:
    """What an algorithm is told about the run."""

    gamma: float
    generator: Generator
    """The only randomness that an algorithm may use: checkpoints save it. It is on the CPU."""
    advantage_error: float = 0.0
    capture: Callable[[Callable], Callable] | None = None
    """Makes a function of fixed shapes replay as one CUDA graph."""
    gae_lambda: float = 0.95
    idle_coef: float = 0.0


class Update(NamedTuple):
    metrics: dict[str, float]
    log_probs: Tensor | None = None
    """The final policy on the batch, if known already; it spares the estimates a forward pass."""


class Algorithm(ABC):
    Settings: ClassVar[type[AlgorithmSettings]] = AlgorithmSettings
    max_kl: float | None = None
    """The radius of a trust region, if there is one, at which to report Corollary 3."""

    def __init__(self, network: ActorCritic, settings: Any, context: Context) -> None:
        self.network = network
        self.settings = settings
        self.context = context
        for name, outputs in self.heads().items():
            network.add_head(name, outputs)

    def heads(self) -> dict[str, int]:
        """Further linear heads for the critic, each with its number of outputs."""
        return {}

    @abstractmethod
    def update(self, batch: Batch, progress: float) -> Update:
        """Improve the network. `progress` runs from 0 to 1 over the annealing horizon."""

    @abstractmethod
    def state_dict(self) -> dict[str, Any]:
        """Tensors and plain Python values only; the network is saved elsewhere."""

    @abstractmethod
    def load_state_dict(self, state: dict[str, Any]) -> None: ...


def standardize(advantages: Tensor) -> tuple[Tensor, Tensor]:
    """Centred advantages in units of their standard deviation σ, and σ."""
    spread = advantages.std(correction=0) + 1e-8
    return (advantages - advantages.mean()) / spread, spread


def require_finite(metrics: Mapping[str, float | None]) -> None:
    broken = [f"{k} is {v}" for k, v in metrics.items() if v is not None and not math.isfinite(v)]
    if broken:
        raise Diverged(", ".join(broken))
