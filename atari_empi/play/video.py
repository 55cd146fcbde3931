"""One game in full colour, as a WebM file that browsers play."""

import os
import tempfile
from pathlib import Path

import cv2
import numpy as np

from atari_empi.envs.atari import AtariEnv
from atari_empi.envs.emulators import GymnasiumEmulator
from atari_empi.envs.interface import Game
from atari_empi.envs.seeds import evaluation_seeds
from atari_empi.errors import UserError
from atari_empi.play.evaluation import actor, play, playing_rules
from atari_empi.play.policy import SavedPolicy
from atari_empi.runs import files

FRAMES_PER_SECOND = 60
MAX_VIDEO_FRAMES = 5 * 60 * FRAMES_PER_SECOND
# Twice ALE's usual screen, since video keeps colour at half resolution.
_SIZE = (320, 420)


def _open_writer(path: Path) -> cv2.VideoWriter:
    """VP8, because no other codec of headless OpenCV's but the slower VP9 plays in browsers."""
    # OpenCV prints that the codec's tag is "not supported", and then uses the codec.
    stderr = os.dup(2)
    try:
        with Path(os.devnull).open("w") as nowhere:
            os.dup2(nowhere.fileno(), 2)
        codec = cv2.VideoWriter.fourcc(*"VP80")
        writer = cv2.VideoWriter(str(path), codec, FRAMES_PER_SECOND, _SIZE)
    finally:
        os.dup2(stderr, 2)
        os.close(stderr)
    if not writer.isOpened():
        raise UserError("video: this OpenCV cannot write WebM; install opencv-python-headless")
    return writer


def record_video(
    run: Path | str,
    path: Path,
    *,
    greedy: bool = False,
    protocol: str | None = None,
    max_frames: int = MAX_VIDEO_FRAMES,
) -> Game:
    """Every frame is kept, because many games draw their sprites on alternate ones."""
    if path.suffix.lower() != ".webm":
        raise UserError(f"video: {path} must end in .webm, the format that is written")
    policy = SavedPolicy(run)
    config, rules = (
        policy.config,
        playing_rules(policy.config, protocol, min(max_frames, MAX_VIDEO_FRAMES)),
    )
    path.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory() as scratch:
        draft = Path(scratch, "draft.webm")
        writer = _open_writer(draft)

        def write(screen: np.ndarray) -> None:
            enlarged = cv2.resize(screen, _SIZE, interpolation=cv2.INTER_NEAREST)
            writer.write(cv2.cvtColor(enlarged, cv2.COLOR_RGB2BGR))

        emulator = GymnasiumEmulator(config.game, rules, config.wrappers, on_screen=write)
        env = AtariEnv(emulator, rules, evaluation_seeds(config.seed, 0, 1))
        (game,) = play([env], actor(policy, greedy), episodes=1)
        writer.release()
        files.write_atomically(path, draft.read_bytes())
    return game
