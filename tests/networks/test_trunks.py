import pytest
import torch
from torch.nn import functional

from atari_empi.networks.actor_critic import ActorCritic
from atari_empi.networks.layers import has_onednn
from atari_empi.networks.trunks import TRUNKS, NatureTrunk
from tests.helpers import sprite_frames


def frames(count=3):
    return torch.randint(256, (count, 4, 84, 84), dtype=torch.uint8)


@pytest.mark.parametrize("count", [3, 35])
def test_the_tiled_trunk_is_the_textbook_nature_cnn(count):
    trunk, mean, stacks = NatureTrunk(torch.float32), frames(1)[0, 0], frames(count)
    trunk.center_on(mean)
    first, _, second, third, dense = trunk.layers
    for layer in (first, second, third, dense):
        torch.nn.init.normal_(layer.bias, std=0.1)
    # Undo the tiling of the first kernel and the column pairing of the second.
    first_weight = first.weight.reshape(32, 4, 4, 4, 2, 2).permute(0, 1, 4, 2, 5, 3)
    second_weight = second.weight.reshape(64, 2, 32, 4, 2).permute(0, 2, 3, 4, 1)
    x = (stacks.float() - mean.float()) / 255
    x = functional.conv2d(x, first_weight.reshape(32, 4, 8, 8), first.bias, stride=4).relu()
    x = functional.conv2d(x, second_weight.reshape(64, 32, 4, 4), second.bias, stride=2).relu()
    x = functional.conv2d(x, third.weight, third.bias).relu()
    x = functional.linear(x.permute(0, 2, 3, 1).flatten(1), dense.weight, dense.bias).relu()
    torch.testing.assert_close(trunk(trunk.pack(stacks)), x, atol=1e-4, rtol=1e-4)
    assert sum(parameter.numel() for parameter in trunk.parameters()) == 1_684_128


@pytest.mark.parametrize("count", [16, 67, 130])
@pytest.mark.parametrize("name", ["nature", "small"])
def test_interleaved_bf16_has_the_features_and_gradients_of_plain_float32(name, count):
    plain, interleaved = TRUNKS[name](torch.float32), TRUNKS[name](torch.bfloat16)
    interleaved.load_state_dict(plain.state_dict())
    stacks, weights = plain.pack(frames(count)), torch.rand(count, plain.features)
    results = []
    for trunk in (plain, interleaved):
        features = trunk(stacks)
        loss = (weights * features.square()).sum()
        results.append([features, *torch.autograd.grad(loss, list(trunk.parameters()))])
    for expected, actual in zip(*results, strict=True):
        assert (actual - expected).norm() < 0.06 * expected.norm()


@pytest.mark.skipif(not has_onednn(torch.device("cpu"), torch.bfloat16), reason="no bf16 kernels")
@pytest.mark.parametrize("make_frames", [frames, sprite_frames])
def test_bf16_training_is_interleaved_and_its_gradient_keeps_the_layout(make_frames):
    trunk = NatureTrunk(torch.bfloat16)
    maps = []
    trunk.layers[-1].register_forward_pre_hook(lambda _, inputs: maps.extend(inputs))
    (gradient,) = torch.autograd.grad(trunk(trunk.pack(make_frames(82))).sum(), maps)
    assert gradient.shape == (2, 64, 7, 7, 41)
    assert gradient.is_contiguous(memory_format=torch.channels_last_3d)


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
@pytest.mark.parametrize("name", TRUNKS)
def test_frozen_inference_matches_training_and_follows_the_weights(name, dtype):
    network = ActorCritic(4, TRUNKS[name](dtype))
    stacks = network.trunk.pack(frames())
    tolerance = 1e-4 if dtype == torch.float32 else 0.1
    for _ in range(2):
        log_probs, values = network(stacks)
        assert (log_probs.dtype, values.dtype) == (torch.float32, torch.float32)
        torch.testing.assert_close(network.batch_values(stacks), values, atol=tolerance, rtol=0.02)
        for parameter in network.parameters():
            parameter.data.mul_(0.8)


def test_the_mean_frame_is_saved_with_the_weights():
    source, target = NatureTrunk(torch.float32), NatureTrunk(torch.float32)
    source.center_on(frames(1)[0, 0])
    target.load_state_dict(source.state_dict())
    stacks = source.pack(frames())
    assert target(stacks).equal(source(stacks))
