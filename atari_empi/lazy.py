"""PyTorch, imported on first use.

An algorithm's settings live beside its code. Taking `torch` from here lets `--help`, `status` and
`submit` read those settings without the seconds that importing PyTorch costs.
"""

import importlib
from typing import TYPE_CHECKING, Any

__all__ = ["torch"]


class _LazyTorch:
    def __getattr__(self, name: str) -> Any:
        return getattr(importlib.import_module("torch"), name)


if TYPE_CHECKING:
    import torch
else:
    torch = _LazyTorch()
