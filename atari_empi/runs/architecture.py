"""The plain network that a run's settings describe, whoever wrote its layers."""

import contextlib
import json
from collections.abc import Iterator
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from atari_empi.envs.protocols import OBSERVATION_SHAPE
from atari_empi.errors import UserError
from atari_empi.networks import ActorCritic, Frames, pixel_trunk
from atari_empi.runs import plugins
from atari_empi.runs.config import NETWORKS, Config
from atari_empi.runs.weights import Weights

_PROBES = 3
# A backward pass holds gradients and workspaces beside what the forward pass saved.
_BYTES_PER_SAVED_BYTE = 1.5


class Sizes(NamedTuple):
    features: int
    training_bytes: int
    """Roughly what one sample's forward and backward pass holds in float32."""


@contextlib.contextmanager
def seeded(seed: int) -> Iterator[None]:
    """PyTorch's global randomness follows `seed` in this block, and is put back after it."""
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(seed)
        yield


def _make_trunk(config: Config) -> nn.Module:
    layers = plugins.build(NETWORKS.get(config.network, config.network), "network", config.groups)
    if not isinstance(layers, nn.Module):
        raise UserError(f"network: {config.network} must return a torch.nn.Module")
    assert config.frame_gain is not None
    return pixel_trunk(layers, Frames(config.frame_gain, config.motion_gain))


def _probe_frames() -> Tensor:
    chance = torch.Generator().manual_seed(0)
    return torch.randint(256, (_PROBES, *OBSERVATION_SHAPE), dtype=torch.uint8, generator=chance)


def _measure(trunk: nn.Module, name: str) -> Sizes:
    """Try `trunk` on a few frames, which also gives lazy layers their weights."""
    frames, saved = _probe_frames(), {}

    def note(tensor: Tensor) -> Tensor:
        if tensor.dim() and len(tensor) % _PROBES == 0:
            saved[tensor.data_ptr()] = tensor.nbytes
        return tensor

    try:
        with torch.enable_grad(), torch.autograd.graph.saved_tensors_hooks(note, lambda x: x):
            features = trunk(frames)
        with torch.no_grad():
            state = [tensor.clone() for tensor in trunk.buffers()]
            alone = trunk(frames[:2])
    except Exception as error:  # whatever the user's layers raise
        raise UserError(f"network: {name} fails on floats (n, 4, 84, 84): {error}") from error
    if not isinstance(features, Tensor) or features.dim() != 2 or len(features) != _PROBES:
        got = tuple(features.shape) if isinstance(features, Tensor) else type(features).__name__
        raise UserError(f"network: {name} must give features (n, any); for n = 3 it gave {got}")
    moved = not all(map(torch.equal, state, trunk.buffers()))
    if moved or (alone - features[:2]).norm() > 1e-3 * features.norm():
        raise UserError(
            f"network: {name} changes as it runs, or gives the same frames different features, as "
            "BatchNorm, Dropout and spectral_norm do. The policy that acted would then not be the "
            "one that is trained. GroupNorm and LayerNorm work."
        )
    return Sizes(features.shape[1], int(_BYTES_PER_SAVED_BYTE * sum(saved.values()) / _PROBES))


def sizes_of(config: Config, known: dict[str, Sizes]) -> Sizes:
    """`known` spares a sweep from building one network for each of its runs."""
    key = json.dumps([config.network, config.groups.get(plugins.group_name(config.network))])
    if key not in known:
        with seeded(config.seed):
            known[key] = _measure(_make_trunk(config), config.network)
    return known[key]


def make_network(config: Config, actions: int, bf16: bool = False) -> ActorCritic:
    with seeded(config.seed):
        trunks = [_make_trunk(config) for _ in range(1 if config.trunk == "shared" else 2)]
        features = [_measure(trunk, config.network).features for trunk in trunks]
        value_trunk = None if config.trunk == "shared" else trunks[1]
        return ActorCritic(actions, features[0], trunks[0], value_trunk, bf16)


def saved_network(weights: Weights) -> ActorCritic:
    """Built without the run's algorithm, and so without any heads that it added."""
    config = weights.folder.manifest().config
    network = make_network(config, actions=len(weights.network["heads.policy.bias"]))
    adopt(network, weights.network, weights.folder.path)
    return network


def adopt(network: ActorCritic, saved: dict[str, Any], source: object) -> None:
    """Take the policy from `saved`, and as much of the critic as fits this network."""
    theirs = dict(saved)
    had_two_trunks = any(name.startswith("value_trunk.") for name in saved)
    if network.value_trunk is not None and not had_two_trunks:
        theirs |= {f"value_{name}": saved[name] for name in saved if name.startswith("trunk.")}
    state = {}
    for name, own in network.state_dict().items():
        if name.startswith("heads.") and not name.startswith("heads.policy."):
            same_features = network.value_trunk is not None or not had_two_trunks
            fits = same_features and name in theirs and theirs[name].shape == own.shape
            state[name] = theirs[name] if fits else own
    trunks = ("trunk.", "value_trunk.") if network.value_trunk is not None else ("trunk.",)
    state |= {name: theirs[name] for name in theirs if name.startswith((*trunks, "heads.policy."))}
    with fitting(source):
        network.load_state_dict(state)


@contextlib.contextmanager
def fitting(source: object) -> Iterator[None]:
    try:
        yield
    except RuntimeError as error:
        raise UserError(
            f"the weights in {source} do not fit this network, whose layers or number of actions "
            f"differ: {' '.join(str(error).split())}"
        ) from error
