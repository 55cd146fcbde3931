import gc
import weakref
from unittest import mock

import ale_py
import numpy as np
import pytest
import torch

from atari_empi.fast import catalogue as catalogues
from atari_empi.fast import patches
from atari_empi.fast.catalogue import catalogue
from atari_empi.fast.kernels import Kernels
from atari_empi.fast.network import accelerate
from atari_empi.fast.patches import LIMITS, Repeats, first_layer, later_layer, spread
from atari_empi.fast.process import torch_threads
from atari_empi.fast.row_sums import row_sums
from tests.helpers import pixel_network, sprite_frames


@pytest.fixture(scope="module")
def breakout():
    envs, chance = ale_py.AtariVectorEnv("breakout", 2), np.random.default_rng(0)
    envs.reset(seed=1)
    stacks = [envs.step(chance.integers(4, size=2))[0].copy() for _ in range(41)]
    return torch.from_numpy(np.concatenate(stacks))


@pytest.mark.parametrize("samples", [None, [70, 3, 3, 41, 0]])
def test_two_patches_share_an_id_exactly_if_they_share_place_and_pixels(breakout, samples):
    found, frames = catalogue(breakout, 1), breakout.numpy()
    if samples:
        found, frames = found.of(torch.tensor(samples)), frames[samples]
    listed, places, ids = (column.numpy() for column in found)
    id_of = {}
    for sample, row, column in np.ndindex(len(frames), 20, 20):
        pixels = frames[sample, :, 4 * row : 4 * row + 8, 4 * column : 4 * column + 8].tobytes()
        number = ids[sample, row, column]
        assert id_of.setdefault((row, column, pixels), number) == number
        assert (listed[number].tobytes(), places[number]) == (pixels, 20 * row + column)
    assert len(id_of) == len(listed)


@pytest.mark.parametrize("change", [1, 128])
def test_a_change_to_any_one_pixel_is_seen(change):
    stacks = torch.zeros(257, 4, 84, 84, dtype=torch.uint8)
    stacks[:256, :, :8, :8] = change * torch.eye(256).view(256, 4, 8, 8)
    assert len(catalogue(stacks, 1).ids[:, 0, 0].unique()) == 257


def zero_layer(bias, dtype=torch.float32, plain=None):
    weight, mean = torch.zeros(16, 4, 8, 8), torch.zeros(84, 84).byte()
    return first_layer(weight, bias, True, mean, dtype, plain)


def test_frames_that_repeat_little_are_left_to_the_convolution():
    noise = torch.randint(256, (32, 4, 84, 84), dtype=torch.uint8)
    layer, indexed = zero_layer(torch.zeros(16), plain=lambda x: x), pixel_network().indexed
    assert layer(noise) is noise
    assert layer(indexed(noise)).equal(noise)
    # The batch repeats, though its first rows do not.
    minibatch = indexed(noise.repeat(8, 1, 1, 1)).split(32)[0]
    assert minibatch.catalogue
    assert layer(minibatch).equal(noise)


def test_minibatches_share_a_few_sizes_of_kernel(breakout):
    layer = zero_layer(torch.zeros(16), torch.bfloat16)
    assert len({len(layer(breakout[:count]).rows) for count in range(40, 80)}) <= 3


def test_the_gradients_of_many_copies_add_up_without_rounding():
    bias = torch.full((16,), 100.0, requires_grad=True)
    layer = zero_layer(bias, torch.bfloat16)
    spread(layer(sprite_frames(1).expand(1024, -1, -1, -1))).sum().backward()
    assert bias.grad.tolist() == [1024 * 20 * 20] * 16


def test_row_sums_and_their_first_two_derivatives_equal_those_of_indexing():
    rows = torch.randn(7, 3, dtype=torch.float64, requires_grad=True)
    chosen = torch.tensor([[0, 0, 5], [5, 2, 1], [2, 2, 2], [1, 0, 4]])
    torch.testing.assert_close(row_sums(rows, chosen), rows[chosen].sum(1))
    assert torch.autograd.gradcheck(row_sums, (rows, chosen))
    assert torch.autograd.gradgradcheck(row_sums, (rows, chosen))


def few_kinds(kinds, samples=40):
    """Maps of 11×9 places, in each of which a sample differs from the rest now and then."""
    places = kinds * torch.arange(11 * 9).view(11, 9)
    odd = torch.randint(kinds, (samples, 11, 9)) * (torch.rand(samples, 11, 9) < 0.02)
    return Repeats(torch.randn(kinds * 11 * 9, 5, requires_grad=True), places + odd)


@pytest.mark.parametrize(("size", "stride"), [(4, 2), (3, 1), (3, 2), (2, 3), ((2, 3), (3, 2))])
@mock.patch.object(patches, "_pays", lambda layer, maps: True)
def test_a_later_layer_equals_the_convolution_and_holds_each_output_once(size, stride):
    maps, layer = few_kinds(3), torch.nn.Conv2d(5, 7, size, stride)
    expected = layer(maps.rows[maps.ids].movedim(-1, 1))
    output = later_layer(layer, False, plain=None)(maps)
    torch.testing.assert_close(spread(output), expected)
    assert len(output.rows[output.ids].flatten(0, 2).unique(dim=0)) == len(output.ids.unique())
    weights, inputs = torch.randn_like(expected), [maps.rows, *layer.parameters()]
    ours, theirs = (torch.autograd.grad(y, inputs, weights) for y in (spread(output), expected))
    torch.testing.assert_close(ours, theirs, rtol=1e-4, atol=1e-4)


def test_a_later_layer_whose_inputs_differ_is_left_to_the_convolution():
    maps = Repeats(torch.randn(40 * 11 * 9, 64), torch.arange(40 * 11 * 9).view(40, 11, 9))
    layer = torch.nn.Conv2d(64, 7, 3)
    output = later_layer(layer, False, plain=layer)(maps)
    torch.testing.assert_close(output, layer(maps.rows[maps.ids].movedim(-1, 1)))


def test_a_wide_kernel_is_left_to_the_convolution_though_few_patches_differ():
    ids = torch.arange(400).view(20, 20) + 400 * (torch.arange(40) % 4).view(-1, 1, 1)
    maps = Repeats(torch.randn(4 * 400, 64), ids)
    narrow, wide = (torch.nn.Conv2d(64, 32, size) for size in (3, 7))
    assert isinstance(later_layer(narrow, False, plain=narrow)(maps), Repeats)
    assert isinstance(later_layer(wide, False, plain=wide)(maps), torch.Tensor)


@mock.patch.object(patches, "_pays", lambda layer, maps: True)
def test_a_later_layer_in_bf16_rounds_its_weights_and_its_outputs_and_nothing_between():
    maps, layer = few_kinds(3), torch.nn.Conv2d(5, 7, 4, 2)
    maps = maps._replace(rows=maps.rows.bfloat16())
    output = spread(later_layer(layer, False, plain=None)(maps))
    exact = layer.bfloat16().double()(spread(maps).double())
    torch.testing.assert_close(output.double(), exact, rtol=2**-8, atol=1e-6)


@mock.patch.object(patches, "_pays", lambda layer, maps: True)
def test_a_later_layer_adds_up_the_gradients_of_an_input_in_many_patches_without_rounding():
    rows = torch.zeros(1025, 16, dtype=torch.bfloat16, requires_grad=True)
    # Every patch has row 0 on its left, and one of 1,024 others on its right.
    ids = torch.stack([torch.zeros(1024).long(), 1 + torch.arange(1024)], -1).repeat(8, 1)
    layer = torch.nn.Conv2d(16, 1, (1, 2))
    torch.nn.init.ones_(layer.weight)
    spread(later_layer(layer, False, plain=None)(Repeats(rows, ids[:, None]))).sum().backward()
    assert rows.grad[0].tolist() == [8192] * 16


def test_training_on_a_real_game_runs_no_plain_convolution_and_gives_the_same_values(breakout):
    plain = pixel_network("nature", fast=False)
    expected, fast = plain(breakout)[1], accelerate(plain)
    with mock.patch.object(Kernels, "convolve", side_effect=AssertionError):
        torch.testing.assert_close(fast(breakout)[1], expected)


@pytest.mark.parametrize("bf16", [False, True])
def test_gradients_repeat_exactly_on_two_threads(bf16):
    network, frames = pixel_network("nature", bf16=bf16), sprite_frames(64)
    assert catalogue(frames, LIMITS[torch.bfloat16].first)
    weight = next(network.parameters())
    with torch_threads(2):
        first, second = (torch.autograd.grad(network(frames)[1].sum(), weight)[0] for _ in range(2))
    assert first.equal(second)


@pytest.mark.parametrize("name", ["nature", "small", "impala"])
@pytest.mark.parametrize("hooked", [False, True])
def test_an_indexed_batch_gives_the_plain_networks_outputs_and_gradients(breakout, name, hooked):
    network = pixel_network(name, fast=False, gains=(2.0, 8.0))
    network.trunk.frames.fit(breakout[-1, -1], 1.0)
    if hooked:
        network.trunk.register_forward_hook(lambda module, inputs, features: 2 * features)
    rows = torch.randint(len(breakout), (6 if name == "impala" else 60,))

    def outcome():
        minibatch = network.indexed(breakout).index_select(0, rows)
        values = network.read_heads(minibatch)["value"]
        gradients = torch.autograd.grad(values.square().sum(), list(network.trunk.parameters()))
        return values, network.batch_values(minibatch), *gradients

    expected = outcome()
    accelerate(network)
    for ours, theirs in zip(outcome(), expected, strict=True):
        assert (ours - theirs).norm() <= 1e-3 * theirs.norm()


def test_a_batch_is_searched_once_for_all_networks_and_is_not_kept_alive(breakout):
    frames = breakout.clone()
    with (
        mock.patch.object(Kernels, "convolve", side_effect=AssertionError),
        mock.patch.object(catalogues, "catalogue", wraps=catalogue) as search,
    ):
        for network in (pixel_network("nature"), pixel_network("nature")):
            network.log_probs(network.indexed(frames))
    assert search.call_count == 1
    search.reset_mock()
    held = [weakref.ref(each) for each in (frames, network.indexed(frames).catalogue.pixels)]
    del frames
    gc.collect()
    assert [each() for each in held] == [None, None]


def test_a_batch_that_was_edited_in_place_is_searched_again(breakout):
    network, frames = pixel_network(), breakout.clone()
    network.indexed(frames)
    frames.copy_(frames.flip(-1))
    torch.testing.assert_close(network(network.indexed(frames)), network(frames))


def test_only_the_newest_catalogue_is_kept_and_a_large_batch_has_none(breakout):
    network, older = pixel_network(), breakout.clone()
    held = weakref.ref(network.indexed(older).catalogue.pixels)
    network.indexed(breakout)
    assert held() is None
    large = breakout[:1].expand(2049, -1, -1, -1)
    assert network.indexed(large) is large


def test_no_frames_give_no_values(breakout):
    assert pixel_network("nature")(breakout[:0])[1].shape == (0,)


@pytest.mark.filterwarnings("ignore:There is a performance drop")
def test_torch_func_and_batched_gradients_agree_with_backward(breakout):
    network = pixel_network("nature")
    name, weight = next(network.named_parameters())

    def value(weight):
        return torch.func.functional_call(network, {name: weight}, breakout)[1].sum()

    (expected,) = torch.autograd.grad(value(weight), weight)
    (batched,) = torch.autograd.grad(value(weight), weight, torch.ones(2), is_grads_batched=True)
    for gradient in (torch.func.grad(value)(weight), *batched):
        assert (gradient - expected).norm() <= 1e-3 * expected.norm()
