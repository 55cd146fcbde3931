"""The algorithms. One of your own can stay outside the package (docs/extending.md)."""

ALGORITHMS = {
    "empi": "atari_empi.algorithms.empi:EMPI",
    "trpo": "atari_empi.algorithms.trpo:TRPO",
    "ppo": "atari_empi.algorithms.ppo:PPO",
}
