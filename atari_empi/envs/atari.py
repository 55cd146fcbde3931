"""A protocol's rules on top of an emulator: lives, serving, clipping and scores."""

from collections.abc import Sequence

import numpy as np

from atari_empi.envs.emulators import Emulator, Frame
from atari_empi.envs.interface import Game, Step
from atari_empi.envs.protocols import Rules

# A seeded reset reloads the ROM, which takes as long as some 300 steps, and resuming replays
# every step since the last one. This keeps the first cost near 1% and the second to seconds.
STEPS_BETWEEN_SEEDS = 16_384


class AtariEnv:
    """One Atari game after another. Its whole state follows from `seeds_used` and `actions`."""

    def __init__(self, emulator: Emulator, rules: Rules, seeds: Sequence[int]) -> None:
        self.emulator = emulator
        self.action_count = len(emulator.action_names)
        self._rules = rules
        self._seeds = seeds
        serves = rules.fire_to_serve and "FIRE" in emulator.action_names
        self._fire = emulator.action_names.index("FIRE") if serves else None
        self.restart(seeds_used=0)

    def restart(self, seeds_used: int) -> None:
        """Begin a game from the next seed, which makes all earlier play irrelevant."""
        self.seeds_used = seeds_used
        self.actions = bytearray()
        self._begin_game(self._seeds[seeds_used % len(self._seeds)])

    def send(self, action: int) -> None:
        if not 0 <= action < self.action_count:  # ALE would hang, deaf to signals
            raise ValueError(f"action {action} is not one of this game's {self.action_count}")
        self.actions.append(action)
        self.emulator.send(action)

    def receive(self) -> Step:
        lives = self._frame.lives
        frame = self._see(self.emulator.receive())
        self.game_steps += 1
        # Some games play on at zero lives. As in the published wrappers, that ends with the game.
        lost_life = self._rules.life_ends_episode and 0 < frame.lives < lives
        terminated = frame.game_over or lost_life
        truncated = frame.out_of_time and not terminated
        if lost_life:
            self._serve()
        game = self._finish_game() if self._ended else None
        reward = max(-1.0, min(1.0, frame.reward))
        return Step(reward, terminated, truncated, frame.observation if truncated else None, game)

    @property
    def _ended(self) -> bool:
        return self._frame.game_over or self._frame.out_of_time

    def _see(self, frame: Frame) -> Frame:
        self._frame = frame
        self.observation: np.ndarray = frame.observation
        self.score += frame.points
        return frame

    def _serve(self) -> None:
        if self._fire is not None and not self._ended:
            self.emulator.send(self._fire)
            self._see(self.emulator.receive())

    def _begin_game(self, seed: int | None) -> None:
        self.score: float = 0.0
        self.game_steps: int = 0
        self._see(self.emulator.reset(seed))
        self._serve()

    def _finish_game(self) -> Game:
        game = Game(self.score, self.game_steps, truncated=not self._frame.game_over)
        if len(self.actions) >= STEPS_BETWEEN_SEEDS:
            self.restart(self.seeds_used + 1)
        else:
            self._begin_game(seed=None)
        return game
