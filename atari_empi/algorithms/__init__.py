"""The algorithms. To add one, write its file and add its line here (docs/extending.md)."""

from pkgutil import resolve_name

from atari_empi.algorithms.base import Algorithm

ALGORITHMS: dict[str, type[Algorithm]] = {
    "empi": resolve_name("atari_empi.algorithms.empi:EMPI"),
    "trpo": resolve_name("atari_empi.algorithms.trpo:TRPO"),
    "ppo": resolve_name("atari_empi.algorithms.ppo:PPO"),
}
