"""What every algorithm is paid for keeping its policy random. docs/empi.md gives the reasons."""

import math

from torch import Tensor

from atari_empi import bounds


def exploration_bonus(
    log_probs: Tensor, idle: Tensor, entropy_coef: float, idle_coef: float
) -> Tensor:
    """For each step: the entropy and, if idle, a pull on actions below half their even share.

    The entropy's gradient vanishes with an action's probability, so it cannot end a loop. That of
    the log-probability does not.
    """
    floor = math.log(0.5 / log_probs.shape[-1])
    shortfall = (floor - log_probs).relu().mean(-1)
    return entropy_coef * bounds.entropy(log_probs) - idle_coef * idle * shortfall
