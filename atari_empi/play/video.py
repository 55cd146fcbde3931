"""One game in full colour, as a WebM file that browsers play."""

import os
import tempfile
from pathlib import Path

import cv2
import numpy as np

from atari_empi.envs.atari import AtariEnv
from atari_empi.envs.emulators import GymnasiumEmulator
from atari_empi.envs.interface import Game
from atari_empi.errors import UserError
from atari_empi.play.evaluation import game_seed, play, playing_rules
from atari_empi.play.policy import SavedPolicy
from atari_empi.runs import files

FRAMES_PER_SECOND = 60
MAX_VIDEO_FRAMES = 5 * 60 * FRAMES_PER_SECOND
# Twice ALE's usual screen, since video keeps colour at half resolution.
_SIZE = (320, 420)
# An EBML Void element, which players skip. Only a video that ends with it is ever replaced.
_SIGNATURE = b"\xec\x94filmed by atari-empi"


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


def _is_ours(path: Path) -> bool:
    with path.open("rb") as file:
        file.seek(max(0, path.stat().st_size - len(_SIGNATURE)))
        return file.read() == _SIGNATURE


def record_video(
    run: Path | str,
    path: Path,
    *,
    greedy: bool = False,
    protocol: str | None = None,
    max_frames: int = MAX_VIDEO_FRAMES,
    seed: int | None = None,
    device: str = "auto",
) -> Game:
    """Every frame is kept, because many games draw their sprites on alternate ones."""
    if path.suffix.lower() != ".webm":
        raise UserError(f"video: {path} must end in .webm, the format that is written")
    policy = SavedPolicy(run, device)
    config = policy.config
    rules = playing_rules(config, protocol, min(max_frames, MAX_VIDEO_FRAMES))
    seeds = [game_seed(config.seed if seed is None else seed, 0)]
    if path.exists() and path != policy.folder.video_file and not _is_ours(path):
        raise UserError(f"video: {path} exists and may be yours; move it, or name another file")
    path.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory() as scratch:
        draft = Path(scratch, "draft.webm")
        writer = _open_writer(draft)

        def write(screen: np.ndarray) -> None:
            enlarged = cv2.resize(screen, _SIZE, interpolation=cv2.INTER_NEAREST)
            writer.write(cv2.cvtColor(enlarged, cv2.COLOR_RGB2BGR))

        emulator = GymnasiumEmulator(config.game, rules, config.wrappers, on_screen=write)
        (game,) = play([AtariEnv(emulator, rules, seeds)], seeds, policy.log_probs, greedy)
        writer.release()
        files.write_atomically(path, draft.read_bytes() + _SIGNATURE)
    return game
