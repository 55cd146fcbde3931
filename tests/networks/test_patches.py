import ale_py
import numpy as np
import pytest
import torch

from atari_empi.fast.process import torch_threads
from atari_empi.networks.patches import distinct_patches
from atari_empi.networks.pixel_trunk import PixelTrunk
from atari_empi.networks.trunks import TRUNKS, NatureTrunk, SmallTrunk
from tests.helpers import sprite_frames

pack = NatureTrunk(torch.float32).pack


@pytest.fixture(scope="module")
def breakout():
    envs, chance = ale_py.AtariVectorEnv("breakout", 2), np.random.default_rng(0)
    envs.reset(seed=1)
    stacks = [envs.step(chance.integers(4, size=2))[0].copy() for _ in range(41)]
    return torch.from_numpy(np.concatenate(stacks))


def test_two_patches_share_an_id_exactly_if_they_share_place_and_pixels(breakout):
    ids = distinct_patches(pack(breakout)).ids.numpy()
    id_of = {}
    for sample, row, column in np.ndindex(len(breakout), 20, 20):
        pixels = breakout.numpy()[sample, :, 4 * row : 4 * row + 8, 4 * column : 4 * column + 8]
        found = ids[sample, 0, row, column]
        assert id_of.setdefault((row, column, pixels.tobytes()), found) == found
    assert len(set(id_of.values())) == len(id_of)


@pytest.mark.parametrize("change", [1, 128])
def test_a_change_to_any_one_pixel_is_seen(change):
    stacks = torch.zeros(257, 4, 84, 84, dtype=torch.uint8)
    stacks[:256, :, :8, :8] = change * torch.eye(256).view(256, 4, 8, 8)
    assert len(distinct_patches(pack(stacks)).ids[:, 0, 0, 0].unique()) == 257


@pytest.mark.parametrize("blank", [slice(0), slice(32, 52)])
def test_frames_that_repeat_little_are_left_to_the_convolution(blank):
    noise = torch.randint(256, (32, 4, 84, 84), dtype=torch.uint8)
    noise[..., blank] = 0
    assert distinct_patches(pack(noise)) is None


def test_minibatches_share_a_few_sizes_of_kernel(breakout):
    sizes = {len(distinct_patches(pack(breakout[:count])).tiles) for count in range(40, 80)}
    assert len(sizes) <= 3


def test_the_gradients_of_many_copies_add_up_without_rounding():
    trunk, frames = SmallTrunk(torch.bfloat16), pack(sprite_frames(1)).expand(1024, -1, -1, -1)
    torch.nn.init.constant_(trunk.layers[0].bias, 100)
    features = trunk._from_patches(frames, distinct_patches(frames))
    (gradient,) = torch.autograd.grad(features.sum(), trunk.layers[0].bias)
    assert gradient.tolist() == [1024 * 20 * 20] * 16


@pytest.mark.parametrize(("dtype", "tolerance"), [(torch.float32, 1e-4), (torch.bfloat16, 0.01)])
@pytest.mark.parametrize("count", [67, 82])
@pytest.mark.parametrize("name", ["nature", "small"])
def test_features_and_gradients_are_the_convolutions(breakout, name, count, dtype, tolerance):
    trunk, frames = TRUNKS[name](dtype), pack(breakout[:count])
    trunk.center_on(torch.randint(256, (84, 84), dtype=torch.uint8))
    torch.nn.init.normal_(trunk.layers[0].bias, std=0.1)
    convolved = []
    trunk.layers[0].register_forward_hook(lambda *_: convolved.append(True))
    weights, parameters = torch.rand(count, trunk.features), list(trunk.parameters())
    from_patches, plain = (
        (features, *torch.autograd.grad(features, parameters, weights))
        for features in (trunk(frames), PixelTrunk.forward(trunk, frames))
    )
    assert len(convolved) == 1
    for actual, expected in zip(from_patches, plain, strict=True):
        assert (actual - expected).norm() < tolerance * expected.norm()


def test_gradients_repeat_exactly_on_two_threads():
    trunk, frames = NatureTrunk(torch.bfloat16), pack(sprite_frames(64))
    assert distinct_patches(frames)
    with torch_threads(2):
        first, second = (
            torch.autograd.grad(trunk(frames).sum(), trunk.layers[0].weight)[0] for _ in range(2)
        )
    assert first.equal(second)
