"""The actor-critic that every algorithm trains, whatever its trunk looks at."""

import contextlib
from collections.abc import Iterator

import torch
from torch import Tensor, nn

from atari_empi.networks.layers import Layer, has_onednn

# Whole-batch passes go in pieces of this many samples, so their memory does not grow.
CHUNK = 256


class Trunk(nn.Module):
    """Maps packed observations to `features` numbers each, computing in `dtype`."""

    def __init__(self, features: int, dtype: torch.dtype) -> None:
        super().__init__()
        self.features = features
        self.dtype = dtype

    def pack(self, observations: Tensor) -> Tensor:
        """Rearrange the envs' observations into the layout that a batch stores."""
        return observations


def _head(features: int, outputs: int, gain: float) -> nn.Linear:
    head = nn.Linear(features, outputs)
    nn.init.orthogonal_(head.weight, gain)
    nn.init.zeros_(head.bias)
    return head


class ActorCritic(nn.Module):
    """Without a `value_trunk` the heads share `trunk`. The heads never compute in bf16."""

    def __init__(self, actions: int, trunk: Trunk, value_trunk: Trunk | None = None) -> None:
        super().__init__()
        self.actions = actions
        self.trunk = trunk
        self.value_trunk = value_trunk
        self.policy_head = _head(trunk.features, actions, gain=0.01)
        self.value_head = _head(trunk.features, 1, gain=1.0)

    @property
    def shared(self) -> bool:
        return self.value_trunk is None

    @property
    def device(self) -> torch.device:
        return self.policy_head.weight.device

    def forward(self, observations: Tensor) -> tuple[Tensor, Tensor]:
        """Log-probabilities (n, actions) and values (n,)."""
        features = self.trunk(observations)
        log_probs = self.log_probs_from(features)
        if self.value_trunk is not None:
            features = self.value_trunk(observations)
        return log_probs, self.values_from(features)

    def log_probs_from(self, features: Tensor) -> Tensor:
        return self.policy_head(features).log_softmax(-1)

    def values_from(self, features: Tensor) -> Tensor:
        return self.value_head(features).squeeze(-1)

    def log_probs(self, observations: Tensor) -> Tensor:
        return self.log_probs_from(self.trunk(observations))

    def values(self, observations: Tensor) -> Tensor:
        """Values whose gradient reaches `critic_parameters` only."""
        if self.value_trunk is not None:
            return self.values_from(self.value_trunk(observations))
        with torch.no_grad():
            features = self.trunk(observations)
        return self.values_from(features)

    def policy_parameters(self) -> list[nn.Parameter]:
        """Everything that the policy depends on, a shared trunk included."""
        return [*self.trunk.parameters(), *self.policy_head.parameters()]

    def critic_parameters(self) -> list[nn.Parameter]:
        """Everything else."""
        trunk = [] if self.value_trunk is None else self.value_trunk.parameters()
        return [*trunk, *self.value_head.parameters()]

    def batch_log_probs(self, observations: Tensor) -> Tensor:
        with self.frozen():
            return torch.cat([self.log_probs(chunk) for chunk in observations.split(CHUNK)])

    def batch_values(self, observations: Tensor) -> Tensor:
        with self.frozen():
            return torch.cat([self.values(chunk) for chunk in observations.split(CHUNK)])

    @contextlib.contextmanager
    def frozen(self) -> Iterator[None]:
        """Fast inference, for a block in which the weights do not change."""
        modules = self.modules() if has_onednn(self.device, self.trunk.dtype) else []
        layers = [module for module in modules if isinstance(module, Layer)]
        with torch.no_grad():
            for layer in layers:
                layer.prepacked = layer.prepack(self.trunk.dtype)
            try:
                yield
            finally:
                for layer in layers:
                    layer.prepacked = None
