from unittest import mock

import ale_py
import numpy as np
import pytest
import torch

from atari_empi.fast.kernels import Kernels
from atari_empi.fast.network import accelerate
from atari_empi.fast.patches import Repeats, distinct_patches, later_layer, spread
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
    ids = distinct_patches(tiled(breakout), torch.float32).ids.numpy()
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
    assert len(distinct_patches(tiled(stacks), torch.float32).ids[:, 0, 0].unique()) == 257


@pytest.mark.parametrize("fools_the_probe", [False, True])
def test_frames_that_repeat_little_are_left_to_the_convolution(fools_the_probe):
    noise = torch.randint(256, (32, 4, 84, 84), dtype=torch.uint8)
    for row in range(20 * fools_the_probe):
        top, left = 4 * row, 4 * (7 * row % 20)
        noise[..., top : top + 8, left : left + 8] = 0
    assert distinct_patches(tiled(noise), torch.float32) is None


def test_minibatches_share_a_few_sizes_of_kernel(breakout):
    sizes = {
        len(distinct_patches(tiled(breakout[:count]), torch.bfloat16).parts)
        for count in range(40, 80)
    }
    assert len(sizes) <= 3


def test_the_gradients_of_many_copies_add_up_without_rounding():
    bias, mean = torch.full((16,), 100.0, requires_grad=True), torch.zeros(84, 84).byte()
    layer = first_layer(torch.zeros(16, 4, 8, 8), bias, True, mean, Kernels(torch.bfloat16))
    spread(layer(sprite_frames(1).expand(1024, -1, -1, -1))).sum().backward()
    assert bias.grad.tolist() == [1024 * 20 * 20] * 16


def few_kinds(kinds, samples=40):
    """Maps of 11×9 places, in each of which a sample differs from the rest now and then."""
    places = kinds * torch.arange(11 * 9).view(11, 9)
    odd = torch.randint(kinds, (samples, 11, 9)) * (torch.rand(samples, 11, 9) < 0.02)
    return Repeats(torch.randn(kinds * 11 * 9, 5, requires_grad=True), places + odd)


@pytest.mark.parametrize(("size", "stride"), [(4, 2), (3, 1), (1, 1), (2, 3), ((2, 3), (3, 2))])
def test_a_later_layer_equals_the_convolution_and_holds_each_output_once(size, stride):
    maps, layer = few_kinds(3), torch.nn.Conv2d(5, 7, size, stride)
    expected = layer(maps.rows[maps.ids].movedim(-1, 1))
    output = later_layer(layer, False, plain=None)(maps)
    torch.testing.assert_close(spread(output), expected)
    assert len(output.rows[output.ids].flatten(0, 2).unique(dim=0)) == len(output.ids.unique())
    weights, inputs = torch.randn_like(expected), [maps.rows, *layer.parameters()]
    ours, theirs = (torch.autograd.grad(y, inputs, weights) for y in (spread(output), expected))
    torch.testing.assert_close(ours, theirs, rtol=1e-4, atol=1e-4)


def test_a_later_layer_whose_patches_differ_is_left_to_the_convolution():
    maps, layer = few_kinds(3)._replace(ids=torch.randint(3, (40, 11, 9))), torch.nn.Conv2d(5, 7, 3)
    output = later_layer(layer, False, plain=layer)(maps)
    torch.testing.assert_close(output, layer(maps.rows[maps.ids].movedim(-1, 1)))


def test_a_wide_kernel_is_left_to_the_convolution_though_few_patches_differ():
    ids = torch.arange(400).view(20, 20) + 400 * (torch.arange(40) % 8).view(-1, 1, 1)
    maps = Repeats(torch.randn(8 * 400, 32), ids)
    narrow, wide = (torch.nn.Conv2d(32, 16, size) for size in (3, 7))
    assert isinstance(later_layer(narrow, False, plain=narrow)(maps), Repeats)
    assert isinstance(later_layer(wide, False, plain=wide)(maps), torch.Tensor)


def test_a_later_layer_adds_up_the_gradients_of_an_input_in_many_patches_without_rounding():
    rows = torch.zeros(1025, 16, dtype=torch.bfloat16, requires_grad=True)
    # Every patch has row 0 on its left, and one of 1,024 others on its right.
    ids = torch.stack([torch.zeros(1024).long(), 1 + torch.arange(1024)], -1).repeat(4, 1)
    layer = torch.nn.Conv2d(16, 1, (1, 2))
    torch.nn.init.ones_(layer.weight)
    spread(later_layer(layer, False, plain=None)(Repeats(rows, ids[:, None]))).sum().backward()
    assert rows.grad[0].tolist() == [4096] * 16


def test_training_on_a_real_game_runs_no_plain_convolution_and_gives_the_same_values(breakout):
    plain = pixel_network("nature", fast=False)
    expected, fast = plain(breakout)[1], accelerate(plain)
    with mock.patch.object(Kernels, "convolve", side_effect=AssertionError):
        torch.testing.assert_close(fast(breakout)[1], expected)


@pytest.mark.parametrize("bf16", [False, True])
def test_gradients_repeat_exactly_on_two_threads(bf16):
    network, frames = pixel_network("nature", bf16=bf16), sprite_frames(64)
    assert distinct_patches(tiled(frames), torch.bfloat16)
    weight = next(network.parameters())
    with torch_threads(2):
        first, second = (torch.autograd.grad(network(frames)[1].sum(), weight)[0] for _ in range(2))
    assert first.equal(second)
