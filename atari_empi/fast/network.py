"""An actor-critic that runs the trunks that it recognises through faster kernels."""

import contextlib
import functools
from collections.abc import Iterator
from typing import cast

import torch
from torch import Tensor, nn

from atari_empi.envs.protocols import OBSERVATION_SHAPE
from atari_empi.fast.catalogue import Selection, as_tensor, indexed
from atari_empi.fast.kernels import Kernel, Kernels, PackedKernels, can_pack
from atari_empi.fast.patches import LIMITS
from atari_empi.fast.recognition import is_recognised
from atari_empi.fast.tangents import TangentKernels
from atari_empi.fast.trunk import Step, followers, translate
from atari_empi.networks import ActorCritic


def accelerate(network: ActorCritic, weights_are_final: bool = False) -> ActorCritic:
    """Speed `network` up in place. Its layers, parameters and state_dict stay as they are."""
    if type(network) is ActorCritic:
        network.__class__ = _Accelerated
        cast(_Accelerated, network)._prepared = {} if weights_are_final else None
    return network


class _Accelerated(ActorCritic):
    """Looks at a trunk anew for each pass or frozen block, so later edits and hooks are obeyed."""

    _linearized = False
    _prepared: dict[nn.Module, Step | None] | None = None

    def indexed(self, observations: Tensor) -> Tensor | Selection:
        stacks = observations.dtype == torch.uint8 and observations.shape[1:] == OBSERVATION_SHAPE
        if stacks and observations.is_cpu and is_recognised(self.trunk):
            return indexed(observations, LIMITS[self._dtype].first)
        return observations

    def encode(self, trunk: nn.Module, observations: Tensor | Selection) -> Tensor:
        # Frames that are floats may want a gradient, or lie between grey levels.
        are_bytes = isinstance(observations, Selection) or observations.dtype == torch.uint8
        quick = self._quick(trunk) if are_bytes else None
        return quick(observations) if quick else super().encode(trunk, as_tensor(observations))

    def encoders(self, groups: int) -> list[Kernel]:
        # A GPU would wait on the host, and bf16 leaves little arithmetic to save.
        if self.device.type == "cpu" and not self.bf16 and is_recognised(self.trunk):
            kernels = self._inference_kind()(torch.float32)
            if following := followers(cast(nn.Sequential, self.trunk), kernels, groups):
                return [functools.partial(self._follow, each) for each in following]
        return super().encoders(groups)

    def _follow(self, follower: Kernel, observations: Tensor) -> Tensor:
        are_bytes = observations.dtype == torch.uint8
        return follower(observations) if are_bytes else self.encode(self.trunk, observations)

    def _inference_kind(self) -> type[Kernels]:
        return PackedKernels if can_pack(self.device, self.bf16) else Kernels

    @property
    def _dtype(self) -> torch.dtype:
        return torch.bfloat16 if self.bf16 else torch.float32

    def _quick(self, trunk: nn.Module) -> Step | None:
        if self._prepared is None or torch.is_grad_enabled():
            return self._translate(trunk, TangentKernels if self._linearized else Kernels)
        if trunk not in self._prepared:
            self._prepared[trunk] = self._translate(trunk, self._inference_kind())
        return self._prepared[trunk]

    def _translate(self, trunk: nn.Module, kind: type[Kernels]) -> Step | None:
        if not is_recognised(trunk):
            return None
        return translate(cast(nn.Sequential, trunk), kind(self._dtype))

    @contextlib.contextmanager
    def frozen(self) -> Iterator[None]:
        outer, self._prepared = self._prepared, self._prepared or {}
        try:
            with super().frozen():
                yield
        finally:
            self._prepared = outer

    @contextlib.contextmanager
    def linearized(self) -> Iterator[None]:
        outer, self._linearized = self._linearized, True
        try:
            yield
        finally:
            self._linearized = outer
