import pytest
import torch

from atari_empi.networks import Frames


def test_the_motion_input_is_three_differences_and_the_newest_centred_frame():
    frames = torch.randint(256, (2, 4, 84, 84), dtype=torch.uint8)
    plain, moving = Frames(), Frames(frame_gain=2, motion_gain=8)
    for each in (plain, moving):
        each.mean.fill_(100)
    x = frames.float()
    torch.testing.assert_close(plain(frames), (x - 100) / 255)
    expected = torch.cat([8 * (x[:, 1:] - x[:, :-1]), 2 * (x[:, 3:] - 100)], 1) / 255
    torch.testing.assert_close(moving(frames), expected)


@pytest.mark.parametrize(("contrast", "gain"), [(0, 4), (0.01, 4), (0.04, 2), (0.08, 1), (0.3, 1)])
def test_an_automatic_gain_amplifies_faint_games_only_and_is_saved(contrast, gain):
    frames = torch.randint(256, (2, 4, 84, 84), dtype=torch.uint8)
    measured, loaded, fixed = Frames("auto"), Frames("auto"), Frames(3)
    for each in (measured, fixed):
        each.fit(torch.full((84, 84), 100), contrast)
    loaded.load_state_dict(measured.state_dict())
    torch.testing.assert_close(loaded(frames), gain * (frames.float() - 100) / 255)
    torch.testing.assert_close(fixed(frames), 3 * (frames.float() - 100) / 255)
