from unittest import mock

import pytest
import torch
from torch import nn

from atari_empi.fast import changes
from atari_empi.fast.network import accelerate
from tests.helpers import pixel_network, sprite_frames


def uneven():
    return nn.Sequential(nn.Conv2d(4, 5, 8, 4), nn.Conv2d(5, 3, 3, 2), nn.ReLU(), nn.Flatten())


def film():
    """Sprites that move, a pause, a cut to another screen, and changes in the corners."""
    steps = list(sprite_frames(12).split(3))
    steps += [steps[-1], *sprite_frames(9).split(3)]
    for corner in [(0, 0, 0, 0), (2, 3, 83, 83), (1, 2, 0, 83)]:
        steps.append(steps[-1].clone())
        steps[-1][corner] += 128
    return steps


@pytest.mark.parametrize("layers", ["nature", "small", "impala", uneven()])
def test_each_group_gets_the_plain_trunks_features_at_every_step(layers):
    network, films = pixel_network(layers, fast=False, gains=(2.0, 8.0)), (film(), film())
    network.trunk.frames.fit(films[0][0][0, 0], 1.0)
    for parameter in network.parameters():
        parameter.data.add_(torch.randn_like(parameter), alpha=0.01)
    with accelerate(network).frozen():
        encoders = network.encoders(2)
        for steps in zip(*films, strict=True):
            for encode, frames in zip(encoders, steps, strict=True):
                expected = network.trunk(frames)
                assert (encode(frames) - expected).abs().max() <= 1e-5 * expected.abs().max()


def test_one_changed_pixel_redoes_only_the_patches_that_see_it():
    network, frames = pixel_network("nature"), sprite_frames(2)
    redo = mock.patch.object(
        changes.Convolution, "_redo", autospec=True, side_effect=changes.Convolution._redo
    )
    with network.frozen(), redo as calls:
        (encode,) = network.encoders(1)
        encode(frames)
        frames[1, 0, 41, 41] += 1
        encode(frames)
    assert [len(call.args[1]) for call in calls.call_args_list] == [2 * 2, 3 * 3, 5 * 5]


def test_a_hook_is_obeyed_while_acting():
    network = pixel_network()
    network.trunk.register_forward_hook(lambda module, inputs, features: 0 * features + 7)
    with network.frozen():
        assert network.encoders(1)[0](sprite_frames(2)).unique().tolist() == [7]


def test_frames_between_grey_levels_get_their_own_features():
    network, frames = pixel_network(), sprite_frames(2) + 0.5
    with network.frozen():
        assert network.encoders(1)[0](frames).equal(network.trunk(frames))
