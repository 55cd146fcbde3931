"""Every setting of a run. This one definition gives validation, flags, help and config.json."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from typing import TYPE_CHECKING, Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, create_model, model_validator

from atari_empi.algorithms import ALGORITHMS
from atari_empi.algorithms.settings import SETTINGS, AlgorithmSettings
from atari_empi.envs.games import canonical_game
from atari_empi.envs.seeds import MAX_ENVS, MAX_RUN_SEED
from atari_empi.runs import plugins as plugin_code
from atari_empi.settings import (
    Count,
    NonNegative,
    Positive,
    PositiveOrAuto,
    Settings,
    Words,
    parse_count,
)
from atari_empi.tracking.settings import WandbSettings

BENCHMARK_STEPS = 10_000_000

NETWORKS = {
    name: f"atari_empi.networks:{name}" for name in ("nature", "small", "impala", "hadamax")
}

# These say where a run executes and what it keeps, not what it learns,
# so a restart may change them.
OPERATIONAL = (
    "device",
    "threads",
    "cuda_graphs",
    "checkpoint_every",
    "keep_every",
    "audit_every",
    "audit_steps",
    "estimators",
    "wandb",
)
# These give saved weights their meaning.
ARCHITECTURE = ("network", "center_frames", "frame_gain", "motion_gain")

CountOrZero = Annotated[int, Field(ge=0, le=10**12), BeforeValidator(parse_count)]


class _CommonSettings(Settings, extra="allow"):
    # Each plug-in's settings stay a plain table, so that reading a run imports none of its code.
    __pydantic_extra__: dict[str, dict[str, Any]] = Field(init=False)

    algo: str = "empi"
    """The algorithm: empi, trpo, ppo, or your own as module:Class."""
    game: Annotated[str, AfterValidator(canonical_game)] = "breakout"
    """An ALE game: pong, PongNoFrameskip-v4 or "beam rider". An id that implies other rules,
    such as ALE/Pong-v5, needs protocol to be set."""
    steps: Count = BENCHMARK_STEPS
    """Agent steps (four frames each), rounded up to whole batches: 10M, 1e7 or 10_000_000."""
    seed: int = Field(1, ge=0, le=MAX_RUN_SEED)
    """Seeds the weights, the actions and the emulators; at most 1,048,575."""
    protocol: Literal["classic", "sticky"] = "classic"
    """classic: no-op starts, a lost life ends the episode, FIRE serves. sticky: sticky actions,
    the full action set, whole games."""
    anneal_steps: Count | None = None
    """The step at which learning rates reach zero. By default the larger of 10M and steps."""
    envs: int = Field(8, ge=1, le=MAX_ENVS)
    """Games played side by side; at most 1,024."""
    rollout_steps: Count = 128
    """Steps that each env adds to a batch."""
    gamma: float = Field(0.99, ge=0, lt=1)
    """The discount, in [0, 1)."""
    gae_lambda: float = Field(0.95, ge=0, le=1)
    """GAE's λ; 0 gives one-step TD errors."""
    advantage_error: NonNegative = 0.0
    """Corollary 2's c: how wrong you assume an advantage can be. It enters bound/lower and EMPI's
    penalty."""
    idle_coef: NonNegative = 0.02
    """Weight of the bonus that brings rare actions back after 500 steps without a reward, which
    ends loops. Set it to 0 to match published set-ups."""
    network: str = "nature"
    """nature is the Nature CNN, small a CNN for laptops, impala the IMPALA ResNet, and hadamax a
    max-pooled, normalised CNN for GPUs. Your own is module:callable."""
    init_from: str | None = None
    """Start from the network of another run, named as RUN or RUN@STEPS."""
    trunk: Literal["shared", "separate"] | None = None
    """Whether actor and critic share layers. By default separate for TRPO, otherwise shared."""
    center_frames: bool = True
    """Subtract a frozen mean frame. Turn it off to match published set-ups."""
    frame_gain: PositiveOrAuto | None = None
    """Multiplies the frames that the network sees. auto measures them when the network is first
    made, and amplifies faint ones up to 4 times. By default auto, or 1 without center-frames."""
    motion_gain: NonNegative = 0.0
    """Above 0, the three older frames give way to the differences between neighbouring frames,
    multiplied by this."""
    backend: Literal["native", "gymnasium"] = "native"
    """ale-py's C++ env, or the slower Gymnasium wrapper stack."""
    wrappers: Words = ()
    """Your own Gymnasium wrappers as module:callable, separated by commas."""
    estimators: Words = ()
    """Your own estimators as module:Class, separated by commas."""
    precision: Literal["auto", "bf16", "float32"] = "auto"
    """The trunk's arithmetic; auto takes bf16 where the hardware has it natively."""
    device: Literal["auto", "cpu", "cuda"] = "auto"
    """Where to train; auto takes CUDA when it is there."""
    threads: Annotated[int, Field(ge=1, le=1024)] | None = None
    """PyTorch's threads. By default the smallest limit that the process was given."""
    cuda_graphs: bool | None = None
    """On a GPU, replay acting and the minibatch step as CUDA graphs. By default on, unless the
    network, the algorithm or an estimator is your own."""
    checkpoint_every: Positive = 300.0
    """Seconds between checkpoints."""
    keep_every: Count | None = None
    """Keep a snapshot of the network every so many steps."""
    audit_every: CountOrZero = 1_000_000
    """Measure what one update really gained, every so many steps; 0 turns audits off."""
    audit_steps: CountOrZero = 40_960
    """The fresh steps behind each audit, which are never trained on; 0 turns audits off."""
    wandb: WandbSettings = WandbSettings()

    @model_validator(mode="after")
    def _resolve_and_check(self) -> Self:
        self.resolve(
            anneal_steps=self.anneal_steps or max(BENCHMARK_STEPS, self.steps),
            frame_gain=self.frame_gain or ("auto" if self.center_frames else 1.0),
            trunk=self.trunk or SETTINGS.get(self.algo, AlgorithmSettings).default_trunk,
        )
        if self.steps > self.horizon:
            raise ValueError(
                f"steps: {self.steps:,} is past anneal-steps, {self.horizon:,}, where the "
                "learning rate reaches zero. A longer schedule needs a new run"
            )
        own = self.groups.get(self.algo_name, {})
        minibatch = dict(getattr(self, self.algo) if self.algo in SETTINGS else own).get(
            "minibatch_size"
        )
        if minibatch and (minibatch < 2 or self.batch_size % minibatch):
            raise ValueError(
                f"{self.algo_name}.minibatch-size: {minibatch:,} must be at least 2 and divide the "
                f"batch of envs × rollout-steps = {self.batch_size:,}"
            )
        if self.frame_gain == "auto" and not self.center_frames:
            raise ValueError("frame-gain: auto measures centred frames, so it needs center-frames")
        if self.wrappers and self.backend != "gymnasium":
            raise ValueError("wrappers: they need backend gymnasium")
        return self

    @property
    def batch_size(self) -> int:
        return self.envs * self.rollout_steps

    @property
    def horizon(self) -> int:
        """`anneal_steps`, which validation has filled in."""
        assert self.anneal_steps is not None
        return self.anneal_steps

    @property
    def groups(self) -> dict[str, dict[str, Any]]:
        """The plug-ins' settings, by the names of their groups."""
        return self.__pydantic_extra__

    @property
    def algo_name(self) -> str:
        """The algorithm's short name, which is also that of its group of settings."""
        return plugin_code.group_name(self.algo)

    @property
    def algorithm_class(self) -> str:
        return ALGORITHMS.get(self.algo, self.algo)

    @property
    def algorithm_settings(self) -> AlgorithmSettings:
        if self.algo in SETTINGS:
            return getattr(self, self.algo)
        kind = plugin_code.load(self.algorithm_class, "algo").Settings
        return kind.model_validate(self.groups.get(self.algo_name, {}))

    @property
    def plugins(self) -> tuple[str, ...]:
        """The user's own code that the run needs, each as module:name."""
        named = (self.algo, self.network)
        return (*(name for name in named if ":" in name), *self.estimators, *self.wrappers)

    @property
    def wants_graphs(self) -> bool:
        """A replay runs no Python, so a counter, a branch or a hook of the user's goes stale."""
        built_in = self.algo in SETTINGS and self.network in NETWORKS and not self.estimators
        return built_in if self.cuda_graphs is None else self.cuda_graphs

    def used_settings(self, *, without: Collection[str] = ()) -> dict[str, Any]:
        """The settings as nested JSON values, apart from those of the other algorithms."""
        return self.model_dump(mode="json", exclude={*without, *SETTINGS} - {self.algo})

    def defining_settings(self) -> dict[str, Any]:
        """The dotted settings that decide what the run learns, however long it goes on."""
        watching = {*map(plugin_code.group_name, self.estimators)} & self.groups.keys()
        return flatten(self.used_settings(without=("steps", *OPERATIONAL, *watching)))


if TYPE_CHECKING:

    class Config(_CommonSettings, extra="allow"): ...

else:
    Config = create_model(
        "Config",
        __base__=_CommonSettings,
        __module__=__name__,
        __doc__="The settings of one run, with one group for each algorithm.",
        **{name: (kind, kind()) for name, kind in SETTINGS.items()},
    )


def flatten(tables: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    """{"empi": {"scale": 1}} becomes {"empi.scale": 1}."""
    flat: dict[str, Any] = {}
    for key, value in tables.items():
        if isinstance(value, Mapping):
            flat |= flatten(value, f"{prefix}{key}.")
        else:
            flat[prefix + key] = value
    return flat


def nest(settings: Mapping[str, Any]) -> dict[str, Any]:
    """The inverse of `flatten`."""
    tables: dict[str, Any] = {}
    for name, value in settings.items():
        group, _, key = name.rpartition(".")
        (tables.setdefault(group, {}) if group else tables)[key] = value
    return tables
