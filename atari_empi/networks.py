"""The networks: a trunk turns observations into features, and named linear heads read those."""

import contextlib
import functools
import math
from collections import OrderedDict
from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import Any, Literal

import torch
from torch import Tensor, nn

from atari_empi.envs.protocols import OBSERVATION_SHAPE

# Whole-batch passes go in pieces of this many samples, so their memory does not grow.
CHUNK = 256
# What an automatic gain aims for, and its limit: later screens may be far busier than the first.
CONTRAST, MAX_GAIN = 0.08, 4.0


def orthogonal(network: nn.Module, gain: float = math.sqrt(2)) -> nn.Module:
    for layer in network.modules():
        if isinstance(layer, nn.Conv2d | nn.Linear):
            nn.init.orthogonal_(layer.weight, gain)
            if layer.bias is not None:
                nn.init.zeros_(layer.bias)
    return network


def nature() -> nn.Module:
    """Mnih et al. (2015)."""
    return orthogonal(
        nn.Sequential(
            nn.Conv2d(4, 32, 8, stride=4),
            nn.ReLU(),
            nn.Conv2d(32, 64, 4, stride=2),
            nn.ReLU(),
            nn.Conv2d(64, 64, 3),
            nn.ReLU(),
            nn.Flatten(),
            nn.Linear(64 * 7 * 7, 512),
            nn.ReLU(),
        )
    )


def small() -> nn.Module:
    """Mnih et al. (2013): a third of the Nature CNN's arithmetic."""
    return orthogonal(
        nn.Sequential(
            nn.Conv2d(4, 16, 8, stride=4),
            nn.ReLU(),
            nn.Conv2d(16, 32, 4, stride=2),
            nn.ReLU(),
            nn.Flatten(),
            nn.Linear(32 * 9 * 9, 256),
            nn.ReLU(),
        )
    )


class Residual(nn.Module):
    def __init__(self, channels: int) -> None:
        super().__init__()
        first, second = (nn.Conv2d(channels, channels, 3, padding=1) for _ in range(2))
        # Each block starts as the identity, or six of them would blow the features up.
        self.body = nn.Sequential(nn.ReLU(), orthogonal(first), nn.ReLU(), orthogonal(second, 0))

    def forward(self, inputs: Tensor) -> Tensor:
        return inputs + self.body(inputs)


def impala() -> nn.Module:
    """The ResNet of Espeholt et al. (2018), without its LSTM."""
    layers: list[nn.Module] = []
    for inputs, outputs in [(4, 16), (16, 32), (32, 32)]:
        layers += [
            orthogonal(nn.Conv2d(inputs, outputs, 3, padding=1)),
            nn.MaxPool2d(3, stride=2, padding=1),
            Residual(outputs),
            Residual(outputs),
        ]
    dense = orthogonal(nn.Linear(32 * 11 * 11, 256))
    return nn.Sequential(*layers, nn.ReLU(), nn.Flatten(), dense, nn.ReLU())


class Product(nn.Module):
    """Two normalised convolutions of one input, multiplied."""

    def __init__(self, inputs: int, outputs: int, kernel: int) -> None:
        super().__init__()
        self.convolutions = nn.Conv2d(inputs, 2 * outputs, kernel, padding=kernel // 2)
        self.norms = nn.ModuleList(nn.LayerNorm(outputs) for _ in range(2))

    def forward(self, inputs: Tensor) -> Tensor:
        halves = self.convolutions(inputs).movedim(1, -1).chunk(2, -1)
        first, second = (
            nn.functional.gelu(norm(x)) for norm, x in zip(self.norms, halves, strict=True)
        )
        return (first * second).movedim(-1, 1)


def hadamax() -> nn.Module:
    """In the manner of Hadamax (arXiv 2505.15345): 17 times the Nature CNN's arithmetic."""
    return orthogonal(
        nn.Sequential(
            Product(4, 32, 8),
            nn.MaxPool2d(4),
            Product(32, 64, 4),
            nn.MaxPool2d(2),
            Product(64, 64, 3),
            nn.MaxPool2d(3, stride=1, padding=1),
            nn.Flatten(),
            nn.Linear(64 * 11 * 11, 512),
            nn.LayerNorm(512),
            nn.GELU(),
        )
    )


class Frames(nn.Module):
    """Stacks of frames valued 0–255, as floats with a frozen mean frame taken off.

    With a motion gain, each frame but the newest gives way to its difference from the next.
    """

    mean: Tensor
    mix: Tensor

    def __init__(self, frame_gain: float | Literal["auto"] = 1.0, motion_gain: float = 0.0) -> None:
        super().__init__()
        self._measured, self._motion_gain = frame_gain == "auto", motion_gain
        mix = self._mix(1.0 if frame_gain == "auto" else frame_gain)
        self.register_buffer("mix", mix, persistent=self._measured)
        self.register_buffer("mean", torch.zeros(OBSERVATION_SHAPE[1:], dtype=torch.uint8))

    def _mix(self, frame_gain: float) -> Tensor:
        stack, motion_gain = torch.eye(OBSERVATION_SHAPE[0]), self._motion_gain
        older = motion_gain * stack.diff(dim=0) if motion_gain else frame_gain * stack[:-1]
        return torch.cat([older, frame_gain * stack[-1:]]) / 255

    @property
    def gain(self) -> float:
        """What the newest frame is multiplied by."""
        return 255 * self.mix[-1, -1].item()

    def fit(self, mean: Tensor, contrast: float) -> None:
        """Centre a game's frames and, if the gain is auto, amplify them where they are faint."""
        self.mean.copy_(mean)
        if self._measured:
            self.mix.copy_(self._mix(max(1.0, CONTRAST / max(contrast, CONTRAST / MAX_GAIN))))

    def forward(self, frames: Tensor) -> Tensor:
        centred = frames.to(self.mix.dtype) - self.mean
        return (self.mix @ centred.flatten(2)).view(centred.shape)


def pixel_trunk(layers: nn.Module, frames: Frames | None = None) -> nn.Module:
    return nn.Sequential(OrderedDict(frames=frames or Frames(), layers=layers))


class ActorCritic(nn.Module):
    """The policy is `trunk` and the head named policy. All else is the critic.

    The other heads read `value_trunk`, or `trunk` if there is none. Only trunks compute in bf16.
    """

    def __init__(
        self,
        actions: int,
        features: int,
        trunk: nn.Module,
        value_trunk: nn.Module | None = None,
        bf16: bool = False,
    ) -> None:
        super().__init__()
        self.actions, self.features, self.bf16 = actions, features, bf16
        self.trunk, self.value_trunk = trunk, value_trunk
        self.heads = nn.ModuleDict({"policy": orthogonal(nn.Linear(features, actions), 0.01)})
        self.add_head("value", 1)

    def add_head(self, name: str, outputs: int, gain: float = 1.0) -> None:
        if name in self.heads:
            raise ValueError(f"the network already has a head named {name!r}")
        head = orthogonal(nn.Linear(self.features, outputs), gain)
        self.heads[name] = head.to(next(self.heads.parameters()))

    @property
    def device(self) -> torch.device:
        return next(self.heads.parameters()).device

    def encode(self, trunk: nn.Module, observations: Tensor) -> Tensor:
        if not self.bf16:
            return trunk(observations)
        with torch.autocast(observations.device.type, torch.bfloat16, cache_enabled=False):
            return trunk(observations).float()

    def read_heads(self, observations: Tensor, features: Tensor | None = None) -> dict[str, Tensor]:
        """Each head's output by name: log-probabilities (n, actions), values (n,), and the rest.

        `features` are those of `trunk`, if they are known already.
        """
        actor = self.encode(self.trunk, observations) if features is None else features
        critic = actor if self.value_trunk is None else self.encode(self.value_trunk, observations)
        raw = {
            name: head(actor if name == "policy" else critic) for name, head in self.heads.items()
        }
        return raw | {"policy": raw["policy"].log_softmax(-1), "value": raw["value"].squeeze(-1)}

    def forward(self, observations: Tensor) -> tuple[Tensor, Tensor]:
        outputs = self.read_heads(observations)
        return outputs["policy"], outputs["value"]

    def log_probs(self, observations: Tensor) -> Tensor:
        return self.heads["policy"](self.encode(self.trunk, observations)).log_softmax(-1)

    def values(self, observations: Tensor) -> Tensor:
        """Values whose gradient reaches `critic_parameters` only."""
        if self.value_trunk is not None:
            return self.heads["value"](self.encode(self.value_trunk, observations)).squeeze(-1)
        with torch.no_grad():
            features = self.encode(self.trunk, observations)
        return self.heads["value"](features).squeeze(-1)

    def batch_log_probs(self, observations: Tensor) -> Tensor:
        with self.frozen():
            return torch.cat([self.log_probs(chunk) for chunk in observations.split(CHUNK)])

    def batch_values(self, observations: Tensor) -> Tensor:
        with self.frozen():
            return torch.cat([self.values(chunk) for chunk in observations.split(CHUNK)])

    def policy_parameters(self) -> list[nn.Parameter]:
        policy = nn.ModuleList([self.trunk, self.heads["policy"]])
        return [parameter for parameter in policy.parameters() if parameter.requires_grad]

    def critic_parameters(self) -> list[nn.Parameter]:
        policy = set(self.policy_parameters())
        return [each for each in self.parameters() if each.requires_grad and each not in policy]

    def indexed(self, observations: Tensor) -> Any:
        """A batch, made ready for several passes of this network. Call this again after an edit.

        The result need not be a tensor, but `len`, `split` and `index_select` work on it.
        """
        return observations

    def encoders(self, groups: int) -> list[Callable[[Tensor], Tensor]]:
        """`encode` with `trunk`, for each group of envs' successive steps in one frozen block.

        A result may be overwritten by the group's next.
        """
        return [functools.partial(self.encode, self.trunk)] * groups

    def frozen(self) -> AbstractContextManager:
        """A block that takes no gradient and changes no weight."""
        return torch.no_grad()

    def linearized(self) -> AbstractContextManager:
        """A block whose graph serves products with its Jacobian, and no second derivative."""
        return contextlib.nullcontext()
