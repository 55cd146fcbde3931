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
