"""The rules that a game is played by. Scores under different protocols are not comparable."""

from dataclasses import dataclass

FRAME_SKIP = 4
MAX_FRAMES = 108_000
OBSERVATION_SHAPE = (4, 84, 84)


@dataclass(frozen=True)
class Rules:
    sticky_probability: float
    all_actions: bool
    max_noops: int
    life_ends_episode: bool
    fire_to_serve: bool
    max_frames: int = MAX_FRAMES


PROTOCOLS = {
    # After the wrappers behind the published PPO scores; docs/protocols.md has the differences.
    "classic": Rules(
        sticky_probability=0.0,
        all_actions=False,
        max_noops=30,
        life_ends_episode=True,
        fire_to_serve=True,
    ),
    # After Machado et al. (2018).
    "sticky": Rules(
        sticky_probability=0.25,
        all_actions=True,
        max_noops=0,
        life_ends_episode=False,
        fire_to_serve=False,
    ),
}
