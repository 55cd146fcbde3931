"""The paper on finite MDPs, where the true return is known. docs/verify.md shows its use."""

from atari_empi.tabular.algorithm_1 import algorithm_1
from atari_empi.tabular.baselines import conservative_step, max_divergence_step, trust_region_step
from atari_empi.tabular.catalog import chain, cliff, from_gymnasium, garnet
from atari_empi.tabular.iteration import iterate
from atari_empi.tabular.mdp import MDP, Evaluation

__all__ = [
    "MDP",
    "Evaluation",
    "algorithm_1",
    "chain",
    "cliff",
    "conservative_step",
    "from_gymnasium",
    "garnet",
    "iterate",
    "max_divergence_step",
    "trust_region_step",
]
