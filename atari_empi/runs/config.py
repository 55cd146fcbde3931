"""Every setting of a run. This one definition gives validation, flags, help and config.json."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from typing import TYPE_CHECKING, Annotated, Any, Literal, Self

from pydantic import AfterValidator, Field, create_model, model_validator

from atari_empi.algorithms import ALGORITHMS
from atari_empi.algorithms.base import AlgorithmSettings
from atari_empi.envs.games import canonical_game
from atari_empi.envs.seeds import MAX_ENVS, MAX_RUN_SEED
from atari_empi.settings import Count, NonNegative, Positive, Settings, Words
from atari_empi.tracking.settings import WandbSettings

BENCHMARK_STEPS = 10_000_000

# These say where and how a run executes, not what it computes, so a restart may change them.
OPERATIONAL = ("device", "threads", "cuda_graphs", "checkpoint_every", "wandb")

if TYPE_CHECKING:
    AlgorithmName = str
else:
    AlgorithmName = Literal[tuple(ALGORITHMS)]


class _CommonSettings(Settings):
    algo: AlgorithmName = "empi"
    """The algorithm."""
    game: Annotated[str, AfterValidator(canonical_game)] = "breakout"
    """An ALE game: pong, ALE/Pong-v5, PongNoFrameskip-v4 and "beam rider" all work."""
    steps: Count = BENCHMARK_STEPS
    """Agent steps (four frames each), rounded up to whole batches: 10M, 1e7 or 10_000_000."""
    seed: int = Field(1, ge=0, le=MAX_RUN_SEED)
    """Seeds the weights, the actions and the emulators; at most 1,048,575."""
    protocol: Literal["classic", "sticky"] = "classic"
    """classic: no-op starts, a lost life ends the episode, FIRE serves. sticky: sticky actions,
    all 18 actions, whole games."""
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
    network: Literal["nature", "small", "impala"] = "nature"
    """The Nature CNN, a small CNN for laptops, or the IMPALA ResNet."""
    trunk: Literal["shared", "separate"] | None = None
    """Whether actor and critic share layers. By default separate for TRPO, otherwise shared."""
    center_frames: bool = True
    """Subtract a frozen mean frame. Turn it off to match published set-ups."""
    backend: Literal["native", "gymnasium"] = "native"
    """ale-py's C++ env, or the slower Gymnasium wrapper stack."""
    wrappers: Words = ()
    """Your own Gymnasium wrappers as module:callable, separated by commas."""
    precision: Literal["auto", "bf16", "float32"] = "auto"
    """The trunk's arithmetic; auto takes bf16 where the hardware has it natively."""
    device: Literal["auto", "cpu", "cuda"] = "auto"
    """Where to train; auto takes CUDA when it is there."""
    threads: Annotated[int, Field(ge=1, le=1024)] | None = None
    """PyTorch's threads. By default one for each core in the CPU affinity."""
    cuda_graphs: bool = False
    """On a GPU, capture acting and the minibatch step as CUDA graphs. Not yet run on one."""
    checkpoint_every: Positive = 300.0
    """Seconds between checkpoints."""
    wandb: WandbSettings = WandbSettings()

    @model_validator(mode="after")
    def _resolve_and_check(self) -> Self:
        self.resolve(
            anneal_steps=self.anneal_steps or max(BENCHMARK_STEPS, self.steps),
            trunk=self.trunk or ALGORITHMS[self.algo].default_trunk,
        )
        if self.steps > self.horizon:
            raise ValueError(
                f"steps: {self.steps:,} is past anneal-steps, {self.horizon:,}, where the "
                "learning rate reaches zero. A longer schedule needs a new run"
            )
        minibatch = self.algorithm_settings.minibatch_size
        if minibatch < 2 or self.batch_size % minibatch:
            raise ValueError(
                f"{self.algo}.minibatch-size: {minibatch:,} must be at least 2 and divide the "
                f"batch of envs × rollout-steps = {self.batch_size:,}"
            )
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
    def algorithm_settings(self) -> AlgorithmSettings:
        return getattr(self, self.algo)

    @property
    def algo_name(self) -> str:
        """The algorithm's short name, which is also that of its group of settings."""
        return self.algo.rpartition(":")[2].lower()

    @property
    def plugins(self) -> tuple[str, ...]:
        """The user's own code that the run needs, each as module:name."""
        return self.wrappers

    def used_settings(self, *, without: Collection[str] = ()) -> dict[str, Any]:
        """The settings as nested JSON values, apart from those of the other algorithms."""
        return self.model_dump(mode="json", exclude={*without, *ALGORITHMS} - {self.algo})

    def defining_settings(self) -> dict[str, Any]:
        """The dotted settings that decide what the run computes, however long it goes on."""
        return flatten(self.used_settings(without=("steps", *OPERATIONAL)))


if TYPE_CHECKING:

    class Config(_CommonSettings, extra="allow"): ...

else:
    Config = create_model(
        "Config",
        __base__=_CommonSettings,
        __module__=__name__,
        __doc__="The settings of one run, with one group for each algorithm.",
        **{name: (cls.Settings, cls.Settings()) for name, cls in ALGORITHMS.items()},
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
