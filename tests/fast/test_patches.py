import ale_py
import numpy as np
import pytest
import torch

from atari_empi.fast.kernels import Kernels
from atari_empi.fast.patches import distinct_patches
from atari_empi.fast.process import torch_threads
from atari_empi.fast.tiles import first_layer, tiled
from tests.helpers import pixel_network, sprite_frames


@pytest.fixture(scope="module")
def breakout():
    envs, chance = ale_py.AtariVectorEnv("breakout", 2), np.random.default_rng(0)
    envs.reset(seed=1)
    stacks = [envs.step(chance.integers(4, size=2))[0].copy() for _ in range(41)]
    return torch.from_numpy(np.concatenate(stacks))


def test_two_patches_share_an_id_exactly_if_they_share_place_and_pixels(breakout):
    ids = distinct_patches(tiled(breakout)).ids.numpy()
    id_of = {}
    for sample, row, column in np.ndindex(len(breakout), 20, 20):
        pixels = breakout.numpy()[sample, :, 4 * row : 4 * row + 8, 4 * column : 4 * column + 8]
        found = ids[sample, row, column]
        assert id_of.setdefault((row, column, pixels.tobytes()), found) == found
    assert len(set(id_of.values())) == len(id_of)


@pytest.mark.parametrize("change", [1, 128])
def test_a_change_to_any_one_pixel_is_seen(change):
    stacks = torch.zeros(257, 4, 84, 84, dtype=torch.uint8)
    stacks[:256, :, :8, :8] = change * torch.eye(256).view(256, 4, 8, 8)
    assert len(distinct_patches(tiled(stacks)).ids[:, 0, 0].unique()) == 257


@pytest.mark.parametrize("blank", [slice(0), slice(32, 52)])
def test_frames_that_repeat_little_are_left_to_the_convolution(blank):
    noise = torch.randint(256, (32, 4, 84, 84), dtype=torch.uint8)
    noise[..., blank] = 0
    assert distinct_patches(tiled(noise)) is None


def test_minibatches_share_a_few_sizes_of_kernel(breakout):
    sizes = {len(distinct_patches(tiled(breakout[:count])).tiles) for count in range(40, 80)}
    assert len(sizes) <= 3


def test_the_gradients_of_many_copies_add_up_without_rounding():
    bias, mean = torch.full((16,), 100.0, requires_grad=True), torch.zeros(84, 84).byte()
    layer = first_layer(torch.zeros(16, 4, 8, 8), bias, True, mean, Kernels(torch.bfloat16))
    layer(sprite_frames(1).expand(1024, -1, -1, -1)).sum().backward()
    assert bias.grad.tolist() == [1024 * 20 * 20] * 16


def test_gradients_repeat_exactly_on_two_threads():
    network, frames = pixel_network("nature", bf16=True), sprite_frames(64)
    assert distinct_patches(tiled(frames))
    weight = next(network.parameters())
    with torch_threads(2):
        first, second = (torch.autograd.grad(network(frames)[1].sum(), weight)[0] for _ in range(2))
    assert first.equal(second)
