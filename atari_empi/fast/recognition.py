"""Which trunks are known so exactly that they may be computed another way."""

from collections.abc import Iterator

import torch
from torch import nn

from atari_empi.networks import Frames, Residual

_KNOWN = (nn.Sequential, Residual, nn.Conv2d, nn.Linear, nn.ReLU, nn.MaxPool2d, nn.Flatten, Frames)


def in_order(module: nn.Module) -> Iterator[nn.Module]:
    """The layers as they run, however their Sequentials nest."""
    if isinstance(module, nn.Sequential):
        for layer in module:
            yield from in_order(layer)
    else:
        yield module


def is_recognised(trunk: nn.Module) -> bool:
    """Frames, a convolution, and then only known layers, with no subclass, patch or hook."""
    kinds = [type(layer) for layer in in_order(trunk)]
    return (
        kinds[:2] == [Frames, nn.Conv2d]
        and not _has_hooks(torch.nn.modules.module)
        and all(map(_is_stock, trunk.modules()))
    )


def _has_hooks(holder: object) -> bool:
    return any(hooks for name, hooks in vars(holder).items() if name.endswith("_hooks"))


def _is_stock(layer: nn.Module) -> bool:
    if type(layer) not in _KNOWN or "forward" in vars(layer) or _has_hooks(layer):
        return False
    if isinstance(layer, nn.ReLU):
        return not layer.inplace
    if isinstance(layer, nn.Conv2d):
        usual = (layer.groups, layer.dilation, layer.padding_mode) == (1, (1, 1), "zeros")
        if not usual or isinstance(layer.padding, str):
            return False
    return not isinstance(layer, nn.Conv2d | nn.Linear) or layer.bias is not None
