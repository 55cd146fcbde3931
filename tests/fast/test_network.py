import copy
from unittest import mock

import pytest
import torch
from torch import nn

from atari_empi import networks
from atari_empi.fast import kernels
from atari_empi.fast.catalogue import catalogue
from atari_empi.fast.network import accelerate
from atari_empi.fast.patches import LIMITS
from atari_empi.fast.recognition import is_recognised
from atari_empi.runs.config import NETWORKS
from tests.helpers import pixel_network, sprite_frames


def noise(count=3):
    return torch.randint(256, (count, 4, 84, 84), dtype=torch.uint8)


def twins(layers, bf16=False):
    """A plain network with no zero left to hide a fault behind, and its fast copy."""
    plain = pixel_network(layers, bf16=bf16, fast=False, gains=(2, 1.5))
    plain.trunk.frames.mean.copy_(noise(1)[0, 0])
    for parameter in plain.parameters():
        parameter.data.add_(torch.randn_like(parameter), alpha=0.01)
    return plain, accelerate(copy.deepcopy(plain))


def features(network, frames):
    return network.encode(network.trunk, frames)


def difference(actual, expected):
    return ((actual - expected).norm() / expected.norm()).item()


def passes(network, frames, weights):
    """Features in training, features in acting, and every gradient."""
    encoded = features(network, frames)
    loss = (weights * encoded.square()).sum()
    with network.frozen():
        acting = features(network, frames)
    return [encoded, acting, *torch.autograd.grad(loss, list(network.trunk.parameters()))]


def frames_for(name, repeats, dtype=torch.float32):
    frames = (sprite_frames if repeats else noise)(18 if name in ("nature", "small") else 6)
    assert bool(catalogue(frames, LIMITS[dtype].first)) == repeats
    return frames


@pytest.mark.parametrize("repeats", [False, True])
@pytest.mark.parametrize("name", NETWORKS)
def test_fast_equals_plain_in_outputs_and_gradients(name, repeats):
    def error():
        (plain, fast), frames = twins(name), frames_for(name, repeats)
        weights = torch.rand(len(frames), plain.features)
        return max(map(difference, passes(fast, frames, weights), passes(plain, frames, weights)))

    # Now and then rounding tips a ReLU or a maximum, which moves the gradients a little.
    least, *_, most = sorted(error() for _ in range(3))
    assert least < 2e-5
    assert most < 1e-2


@pytest.mark.parametrize("repeats", [False, True])
@pytest.mark.parametrize("name", NETWORKS)
def test_in_bf16_fast_is_as_near_to_float32_as_plain_is(name, repeats):
    (plain, fast), frames = twins(name, bf16=True), frames_for(name, repeats, torch.bfloat16)
    weights = torch.rand(len(frames), plain.features)
    rounded = passes(fast, frames, weights), passes(plain, frames, weights)
    plain.bf16 = False
    exact = passes(plain, frames, weights)
    ours, autocast = ([*map(difference, each, exact)] for each in rounded)
    assert {each.dtype for each in rounded[0]} == {torch.float32}
    assert max(ours[:2]) < 0.02
    assert max(ours) < 2 * max(autocast)


@pytest.mark.parametrize("name", ["nature", "small", "impala"])
def test_the_shipped_networks_do_take_the_fast_path(name):
    network = pixel_network(name)
    with mock.patch.object(nn.Conv2d, "forward", side_effect=AssertionError):
        assert network(noise())[0].isfinite().all()


def double(module, inputs, output):
    return 2 * output


class Halved(nn.ReLU):
    def forward(self, inputs):
        return inputs.relu() / 2


EDITS = {
    "GroupNorm": lambda layers: layers.insert(3, nn.GroupNorm(4, 64)),
    "LayerNorm": lambda layers: layers.insert(8, nn.LayerNorm(512)),
    "max-pooling": lambda layers: layers.insert(2, nn.MaxPool2d(3, 1, 1)),
    "average pooling": lambda layers: layers.insert(4, nn.AvgPool2d(3, 1, 1)),
    "a hook": lambda layers: layers[0].register_forward_hook(double),
    "a hook on them all": lambda layers: layers.register_forward_hook(double),
    "a subclass": lambda layers: layers.__setitem__(1, Halved()),
    "a new forward": lambda layers: setattr(layers[1], "forward", torch.tanh),
    "no first ReLU": lambda layers: layers.pop(1),
    "no bias": lambda layers: setattr(layers[2], "bias", None),
    "weight norm": lambda layers: nn.utils.parametrizations.weight_norm(layers[2]),
}


@pytest.mark.parametrize(("bf16", "tolerance"), [(False, 1e-4), (True, 0.02)])
@pytest.mark.parametrize("edit", EDITS)
def test_an_edited_trunk_gives_its_own_features_in_acting_and_training(edit, bf16, tolerance):
    plain, fast = twins("nature", bf16)
    frames = sprite_frames(16)
    features(fast, frames[:1])
    for network in (plain, fast):
        EDITS[edit](network.trunk.layers)
    expected, training = features(plain, frames), features(fast, frames)
    training.sum().backward()
    with fast.frozen():
        acting = torch.cat([features(fast, some) for some in frames.split(8)])
    assert max(difference(training, expected), difference(acting, expected)) < tolerance


def test_a_hook_on_every_module_is_obeyed():
    trunk = pixel_network().trunk
    with nn.modules.module.register_module_forward_hook(double):
        assert not is_recognised(trunk)
    assert is_recognised(trunk)


def test_each_frozen_block_follows_the_weights():
    network, frames = pixel_network(), noise()
    for _ in range(2):
        torch.testing.assert_close(network.batch_values(frames), network(frames)[1])
        for parameter in network.parameters():
            parameter.data.mul_(0.8)


def test_without_a_private_operation_the_public_ones_run(monkeypatch):
    plain, fast = twins("small")
    monkeypatch.setattr(kernels, "_PRIVATE_OPERATIONS", ["_gone_in_a_later_release"])
    monkeypatch.setattr(kernels.PackedKernels, "conv", None)
    frames = noise()
    torch.testing.assert_close(fast.batch_log_probs(frames), plain.batch_log_probs(frames))


def test_the_network_is_an_ordinary_module():
    network, frames = pixel_network("nature"), noise().float().requires_grad_()
    network(frames)[0][:, 0].sum().backward()
    assert frames.grad.abs().sum() > 0
    assert network.trunk.layers[0].weight.shape == (32, 4, 8, 8)
    assert len(nn.utils.parameters_to_vector(network.trunk.parameters())) == 1_684_128
    assert (
        network.state_dict().keys()
        == pixel_network(networks.nature(), fast=False).state_dict().keys()
    )
