"""Fisher-vector products and conjugate gradient, over parameters flattened into one vector."""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor


def flatten(tensors: Sequence[Tensor]) -> Tensor:
    return torch.cat([tensor.reshape(-1) for tensor in tensors])


def unflatten(vector: Tensor, like: Sequence[Tensor]) -> list[Tensor]:
    pieces = vector.split([tensor.numel() for tensor in like])
    return [piece.view(tensor.shape) for piece, tensor in zip(pieces, like, strict=True)]


def flat_gradient(
    outputs: Tensor, parameters: Sequence[Tensor], weights: Tensor | None = None
) -> Tensor:
    """Zero for a parameter that the outputs do not use. The graph is kept."""
    return flatten(
        torch.autograd.grad(outputs, parameters, weights, retain_graph=True, materialize_grads=True)
    )


def fisher_product(log_probs: Tensor, parameters: Sequence[Tensor]) -> Callable[[Tensor], Tensor]:
    """v ↦ Fv for F = meanₛ Σₐ π(a|s) ∇log π(a|s) ∇log π(a|s)ᵀ = Jᵀ diag(π/n) J.

    Every product reuses the activations of the one forward pass behind `log_probs`.
    """
    weights = log_probs.detach().exp() / len(log_probs)
    # Jᵀu is linear in u, so differentiating it with respect to u gives Jv.
    probe = torch.zeros_like(log_probs, requires_grad=True)
    pulled_back = torch.autograd.grad(
        log_probs, parameters, probe, create_graph=True, allow_unused=True
    )
    used = [index for index, piece in enumerate(pulled_back) if piece is not None]

    def product(vector: Tensor) -> Tensor:
        pieces = unflatten(vector, parameters)
        (tangent,) = torch.autograd.grad(
            [pulled_back[i] for i in used], probe, [pieces[i] for i in used], retain_graph=True
        )
        return flat_gradient(log_probs, parameters, weights * tangent)

    return product


def conjugate_gradient(
    product: Callable[[Tensor], Tensor], target: Tensor, iterations: int
) -> tuple[Tensor, float]:
    """Approximately solve Ax = target. Returns x and xᵀAx, both zero if there is no way forward."""
    solution = torch.zeros_like(target)
    residual, direction = target.clone(), target.clone()
    error = initial_error = residual.dot(residual).item()
    solution_curvature = 0.0
    for _ in range(iterations):
        if error <= 1e-20 * initial_error:
            break
        image = product(direction)
        curvature = direction.dot(image).item()
        if not curvature > 0:
            break
        length = error / curvature
        solution.add_(direction, alpha=length)
        residual.sub_(image, alpha=length)
        # The directions are conjugate, so their shares of xᵀAx add up without another product.
        solution_curvature += length * error
        error, previous_error = residual.dot(residual).item(), error
        direction.mul_(error / previous_error).add_(residual)
    return solution, solution_curvature
