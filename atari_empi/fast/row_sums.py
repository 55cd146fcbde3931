"""Sums of chosen rows, as `embedding_bag` makes them, but quick to differentiate, and twice."""

from typing import Any

import numpy as np
import torch
from scipy import sparse
from torch import Tensor
from torch.autograd import Function


def row_sums(rows: Tensor, chosen: Tensor) -> Tensor:
    """`rows[chosen].sum(1)`, without the copies in between."""
    sums, terms = chosen.shape
    starts = np.arange(0, chosen.numel() + 1, terms, dtype=np.int32)
    ones = np.ones(chosen.numel(), dtype=bool)
    pattern = sparse.csr_array((ones, chosen.flatten().int().numpy(), starts), (sums, len(rows)))
    return _Product.apply(pattern, rows)


class _Product(Function):
    """A sparse matrix of ones, times a dense one. Its gradient is the product by the transpose."""

    @staticmethod
    def forward(ctx: Any, pattern: sparse.csr_array, rows: Tensor) -> Tensor:
        ctx.pattern = pattern
        chosen, starts = torch.from_numpy(pattern.indices), torch.from_numpy(pattern.indptr)
        if rows.requires_grad:  # or it would prepare for a backward pass of its own
            rows = rows.detach()
        return torch.nn.functional.embedding_bag(
            chosen, rows.contiguous(), starts, mode="sum", include_last_offset=True
        )

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> tuple[None, Tensor]:
        return None, _Product.apply(ctx.pattern.T.tocsr(), *gradients)
