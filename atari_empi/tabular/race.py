"""Every exact method, from the uniform policy on the same MDP."""

import itertools
from typing import Any, NamedTuple

import torch
from torch import Tensor

from atari_empi.tabular import baselines, catalog
from atari_empi.tabular.algorithm_1 import Form, algorithm_1
from atari_empi.tabular.iteration import iterate
from atari_empi.tabular.mdp import MDP

MAX_ITERATIONS = 600

_FORMS: dict[str, Form] = {
    "EMPI, literal": "literal",
    "EMPI, Corollary 1": "corollary-1",
    "EMPI, span": "span",
}
_STEPS = {
    "Conservative PI": baselines.conservative_step,
    "Max-divergence penalty": baselines.max_divergence_step,
    "Exact TRPO": baselines.trust_region_step,
}
METHODS = (*_FORMS, *_STEPS)


class Race(NamedTuple):
    returns: dict[str, list[float]]
    optimum: float

    def share_closed(self, method: str) -> list[float]:
        """Of the gap between the first return and the optimum, by iteration."""
        returns = self.returns[method]
        gap = self.optimum - returns[0]
        return [(value - returns[0]) / gap if gap > 0 else 1.0 for value in returns]

    def losses(self, method: str) -> int:
        shares = self.share_closed(method)
        return sum(after < before - 1e-10 for before, after in itertools.pairwise(shares))


def race(mdp: MDP, features: Tensor | None = None) -> Race:
    """With `features`, only Algorithm 1 runs, over the softmax policies that they span."""
    optimum = mdp.optimum().expected_return.item()
    gap = optimum - mdp.evaluate(mdp.uniform_policy()).expected_return.item()
    limits: dict[str, Any] = {"max_iterations": MAX_ITERATIONS, "tolerance": 1e-6 * gap}
    histories = {
        name: algorithm_1(mdp, form, features=features, **limits) for name, form in _FORMS.items()
    }
    if features is None:
        histories |= {name: iterate(mdp, step, **limits) for name, step in _STEPS.items()}
    return Race({name: history.returns for name, history in histories.items()}, optimum)


def standard_races() -> dict[str, Race]:
    races = {
        f"Garnet, γ = {gamma}": race(catalog.garnet(20, 4, gamma)) for gamma in (0.3, 0.9, 0.99)
    }
    features = torch.randn(20, 4, 16, generator=torch.Generator().manual_seed(0))
    return races | {
        "Chain, γ = 0.9": race(catalog.chain(6, 0.9)),
        "Cliff, γ = 0.9": race(catalog.cliff(3, 5, 0.9)),
        "Garnet, 16 features, γ = 0.9": race(catalog.garnet(20, 4, 0.9), features),
    }
