"""The two back ends. Each runs one game and reports what happened, with no learning rules."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, Protocol, SupportsFloat

import ale_py
import gymnasium
import numpy as np

from atari_empi.envs.protocols import FRAME_SKIP, OBSERVATION_SHAPE, Rules
from atari_empi.envs.score_counters import points_won
from atari_empi.errors import UserError
from atari_empi.runs import plugins

_STACK, _HEIGHT, _WIDTH = OBSERVATION_SHAPE
_FULL_PADDLE_STRENGTH = (1.0,)


class Frame(NamedTuple):
    observation: np.ndarray
    lives: int
    reward: float = 0.0
    points: float = 0.0
    """The game's own reward, whatever a wrapper made of it."""
    game_over: bool = False
    out_of_time: bool = False


class Emulator(Protocol):
    action_names: list[str]

    def reset(self, seed: int | None) -> Frame: ...

    def send(self, action: int) -> None: ...

    def receive(self) -> Frame: ...


class NativeEmulator:
    """ale-py's C++ vector env, holding one game on one worker thread.

    A wider vector env can only step all its games at once. Serving a ball in one of them would
    then put a filler step in the batch, and replay could not treat each game on its own.
    """

    def __init__(self, game: str, rules: Rules) -> None:
        self._game = game
        self._env = ale_py.AtariVectorEnv(
            game,
            num_envs=1,
            num_threads=1,
            max_num_frames_per_episode=rules.max_frames,
            repeat_action_probability=rules.sticky_probability,
            full_action_space=rules.all_actions,
            noop_max=rules.max_noops,
            autoreset_mode="NextStep",
            img_height=_HEIGHT,
            img_width=_WIDTH,
            grayscale=True,
            stack_num=_STACK,
            frameskip=FRAME_SKIP,
            maxpool=True,
            # ALE's versions of these four lose the score or the game; AtariEnv derives them.
            episodic_life=False,
            life_loss_info=False,
            reward_clipping=False,
            use_fire_reset=False,
        )
        self.action_names = [action.name for action in self._env.ale.get_action_set()]

    def reset(self, seed: int | None) -> Frame:
        observations: np.ndarray
        observations, info = self._env.reset(seed=seed)
        return Frame(observations[0], int(info["lives"][0]))

    def send(self, action: int) -> None:
        # Making and checking arrays, as the Python wrapper does, costs more than the call itself.
        self._env.ale.send((action,), _FULL_PADDLE_STRENGTH)  # type: ignore[arg-type]

    def receive(self) -> Frame:
        observations: np.ndarray
        observations, rewards, over, out_of_time, info = self._env.ale.recv()
        reward, lives = points_won(self._game, float(rewards.item())), info["lives"].item()
        return Frame(observations[0], lives, reward, reward, over.item(), out_of_time.item())


class _PointCounter(gymnasium.RewardWrapper):
    def __init__(self, env: gymnasium.Env, game: str) -> None:
        super().__init__(env)
        self._game = game
        self.points = 0.0

    def reward(self, reward: SupportsFloat) -> float:
        won = points_won(self._game, float(reward))
        self.points += won
        return won


class _Camera(gymnasium.Wrapper):
    def __init__(self, env: ale_py.AtariEnv, on_screen: Callable[[np.ndarray], None]) -> None:
        super().__init__(env)
        self._ale, self._on_screen = env.ale, on_screen
        self._filming = True

    def step(self, action: Any) -> tuple[Any, SupportsFloat, bool, bool, dict[str, Any]]:
        outcome = self.env.step(action)
        if self._filming:
            self._on_screen(self._ale.getScreenRGB())
            self._filming = not (outcome[2] or outcome[3])
        return outcome


class GymnasiumEmulator:
    """The standard wrapper stack, with the user's `module:callable` wrappers on the outside."""

    def __init__(
        self,
        game: str,
        rules: Rules,
        wrappers: Sequence[str] = (),
        on_screen: Callable[[np.ndarray], None] | None = None,
    ) -> None:
        """`on_screen` is shown every frame of the first game in colour, skipped ones too."""
        ale_py.ALEInterface.setLoggerMode(ale_py.LoggerMode.Error)
        self._atari = ale_py.AtariEnv(
            game,
            obs_type="grayscale",
            frameskip=1,
            repeat_action_probability=rules.sticky_probability,
            full_action_space=rules.all_actions,
            max_num_frames_per_episode=rules.max_frames,
        )
        self.action_names = self._atari.get_action_meanings()
        raw = _Camera(self._atari, on_screen) if on_screen else self._atari
        frames: gymnasium.Env = gymnasium.wrappers.AtariPreprocessing(
            raw, noop_max=rules.max_noops, frame_skip=FRAME_SKIP, screen_size=_WIDTH
        )
        self._counter = _PointCounter(
            gymnasium.wrappers.FrameStackObservation(frames, _STACK, padding_type="zero"), game
        )
        self._env: gymnasium.Env = self._counter
        for name in wrappers:
            self._env = _wrap(self._env, name)

    def reset(self, seed: int | None) -> Frame:
        observation, _ = self._env.reset(seed=seed)
        return Frame(observation, self._atari.ale.lives())

    def send(self, action: int) -> None:
        self._action = action

    def receive(self) -> Frame:
        self._counter.points = 0.0
        observation, reward, over, out_of_time, _ = self._env.step(self._action)
        lives = self._atari.ale.lives()
        return Frame(observation, lives, float(reward), self._counter.points, over, out_of_time)


def _wrap(env: gymnasium.Env, name: str) -> gymnasium.Env:
    wrapper = plugins.load(name, "wrappers")
    try:
        wrapped = wrapper(env)
    except (ImportError, AttributeError, ValueError, TypeError) as error:
        raise UserError(f"wrappers: cannot apply {name!r}: {error}") from error
    if (wrapped.observation_space, wrapped.action_space) != (
        env.observation_space,
        env.action_space,
    ):
        raise UserError(f"wrappers: {name!r} must keep the observation and action spaces")
    return wrapped
