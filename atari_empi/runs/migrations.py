"""What earlier releases stored, brought up to today's format as it is read."""

from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any

from atari_empi.errors import UserError

if TYPE_CHECKING:
    from torch import Tensor

FORMAT_VERSION = 3
# A sweep's frozen code, which may be an earlier release's, must be able to read its plans.
PLAN_VERSION = 2

# Each default that has moved: the release that moved it, and its value until then.
_MOVED = {"frame_gain": ((0, 3), 1.0), "idle_coef": ((0, 5), 0.0)}
# The format that first stored each setting that is newer than sweeps' frozen code.
_ADDED = {"idle_coef": 3}

_FIRST_ORDER_1 = {
    "minibatch_size": 256,
    "epochs": 4,
    "learning_rate": 2.5e-4,
    "entropy_coef": 0.01,
    "value_coef": 0.5,
    "max_grad_norm": 0.5,
}
_ALGORITHMS_1: dict[str, dict[str, Any]] = {
    "empi": {
        **_FIRST_ORDER_1,
        "reuse": 1,
        "penalty": "rms",
        "advantages": "gae",
        "state_weights": "uniform",
        "max_halvings": 4,
    },
    "ppo": {**_FIRST_ORDER_1, "reuse": 1, "clip": 0.1},
    "trpo": {
        "minibatch_size": 256,
        "max_kl": 0.01,
        "cg_iterations": 10,
        "cg_damping": 0.01,
        "fisher_fraction": 0.2,
        "line_search_steps": 10,
        "entropy_coef": 0.01,
        "critic_passes": 3,
        "critic_learning_rate": 2.5e-4,
        "max_grad_norm": 0.5,
    },
}
_SCALES_1 = {"rms": 0.015, "max": 0.0025, "worst-case": 1.0}
_RUN_1 = {
    "algo": "empi",
    "game": "breakout",
    "steps": 10_000_000,
    "seed": 1,
    "protocol": "classic",
    "envs": 8,
    "rollout_steps": 128,
    "gamma": 0.99,
    "gae_lambda": 0.95,
    "advantage_error": 0.0,
    "network": "nature",
    "center_frames": True,
    "motion_gain": 0.0,
    "backend": "native",
    "precision": "auto",
    "audit_every": 0,
    **{name: value for name, (_, value) in _MOVED.items()},
}


def format_of(stored: Mapping[str, Any], path: object) -> int:
    version = stored.get("format_version")
    if not isinstance(version, int):
        raise UserError(f"{path} was not written by atari-empi")
    if version > FORMAT_VERSION:
        raise UserError(f"{path} has format {version}; upgrade atari-empi to open it")
    return version


def upgrade_settings(settings: Mapping[str, Any], version: int) -> dict[str, Any]:
    """Dotted settings, where one that was never stored takes the value that it had then."""
    unknown_then = {name: _MOVED[name][1] for name, added in _ADDED.items() if version < added}
    return unknown_then | upgrade_plan(settings, version)


def least_format(settings: Iterable[str]) -> int:
    """The earliest format whose code can be given a plan with these settings."""
    return max([PLAN_VERSION, *(_ADDED.get(name, 0) for name in settings)])


def moved_defaults(release: tuple[int, ...]) -> dict[str, Any]:
    """That release's defaults, where today's differ."""
    return {name: value for name, (moved, value) in _MOVED.items() if release < moved}


def upgrade_plan(settings: Mapping[str, Any], version: int) -> dict[str, Any]:
    """From format 2 on, what a plan leaves out is for the sweep's own code and runs to say."""
    if version > 1:
        return dict(settings)
    algo = settings.get("algo", _RUN_1["algo"])
    own = {f"{algo}.{name}": value for name, value in _ALGORITHMS_1.get(algo, {}).items()}
    filled = {**_RUN_1, **own, **settings}
    if algo == "empi":
        filled.setdefault("empi.scale", _SCALES_1.get(filled["empi.penalty"]))
    return filled


def upgrade_checkpoint(state: dict[str, Any], version: int) -> dict[str, Any]:
    for upgrade in (_checkpoint_1_to_2, _checkpoint_2_to_3)[version - 1 :]:
        state = upgrade(state)
    return state


def _checkpoint_2_to_3(state: dict[str, Any]) -> dict[str, Any]:
    trainer = state["trainer"]
    envs = len(trainer.get("episode_steps", ()))  # a snapshot has none
    return state | {"trainer": trainer | {"idle_steps": [-1] * envs}}


def _checkpoint_1_to_2(state: dict[str, Any]) -> dict[str, Any]:
    trainer, old = state["trainer"], state["trainer"]["network"]
    upgraded: dict[str, Any] = {
        "network": _plain_network(old),
        "previous_network": _plain_network(trainer["previous_network"]),
        "estimators": {},
    }
    if trainer["algorithm"].keys() == {"means", "squares", "steps"}:
        upgraded["algorithm"] = {"moments": _plain_moments(trainer["algorithm"], old), "window": []}
    return state | {"trainer": trainer | upgraded, "log_tails": {}}


def _plain_network(old: Mapping[str, "Tensor"]) -> dict[str, "Tensor"]:
    return {_plain_name(name, old): _plain_tensor(name, old[name], old) for name in old}


def _plain_moments(adam: dict[str, Any], network: Mapping[str, "Tensor"]) -> dict[int, Any]:
    names = [name for name in network if not name.endswith("mean_frame")]
    if len(adam["means"]) < len(names):
        names = [name for name in names if name.startswith("value_")]
    rows = zip(names, adam["steps"], adam["means"], adam["squares"], strict=True)
    return {
        index: {
            "step": step,
            "exp_avg": _plain_tensor(name, mean, network),
            "exp_avg_sq": _plain_tensor(name, square, network),
        }
        for index, (name, step, mean, square) in enumerate(rows)
    }


def _is_impala(network: Mapping[str, "Tensor"]) -> bool:
    return "trunk.layers.13.weight" in network


def _plain_name(name: str, network: Mapping[str, "Tensor"]) -> str:
    part, *path = name.split(".")
    if part.endswith("_head"):
        return f"heads.{part.removesuffix('_head')}.{path[0]}"
    if path == ["mean_frame"]:
        return f"{part}.frames.mean"
    _, index, *rest = path
    if _is_impala(network):
        places = {"13": "14", "first": "body.1", "second": "body.3"}
    else:
        places = {"3": "4", "4": "7"} if "trunk.layers.4.weight" in network else {"3": "5"}
    return ".".join([part, "layers", *(places.get(word, word) for word in (index, *rest))])


def _plain_tensor(name: str, tensor: "Tensor", network: Mapping[str, "Tensor"]) -> "Tensor":
    """Undo format 1's 4×4 tiles, paired columns and channels-last flattening."""
    impala, outputs = _is_impala(network), len(tensor)
    if name.endswith("mean_frame"):
        tensor = tensor[0, ..., 0] if impala else tensor[0, ..., :16].unflatten(-1, (4, 4))
        tensor = tensor if impala else tensor.transpose(1, 2).reshape(84, 84)
    elif ".layers." in name and tensor.dim() == 2:
        channels = 64 if tensor.shape[1] == 7 * 7 * 64 else 32
        tensor = tensor.reshape(outputs, -1, channels).transpose(1, 2).flatten(1)
    elif name.endswith("layers.0.weight") and not impala:
        tensor = tensor.reshape(outputs, 4, 4, 4, 2, 2).permute(0, 1, 4, 2, 5, 3)
        tensor = tensor.reshape(outputs, 4, 8, 8)
    elif name.endswith("layers.2.weight") and not impala:
        tensor = tensor.reshape(outputs, 2, -1, 4, 2).permute(0, 2, 3, 4, 1).flatten(3)
    return tensor.contiguous()
