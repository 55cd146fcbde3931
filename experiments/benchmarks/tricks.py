"""What each trick of atari_empi/fast is worth: the time without it over the time with it."""

import argparse
import contextlib
import statistics
import time
from collections.abc import Callable
from unittest import mock

import torch

from atari_empi.algorithms.natural_gradient import fisher_product, flatten
from atari_empi.fast import network as fast
from atari_empi.fast import patches, tiles, trunk
from atari_empi.fast.kernels import Kernel, Kernels
from atari_empi.networks import ActorCritic
from atari_empi.reports.table import Table
from atari_empi.runs import assembly
from atari_empi.runs.parsing import make_config

Work = Callable[[ActorCritic, torch.Tensor], object]


def training_pass(network: ActorCritic, frames: torch.Tensor) -> None:
    sum(output.sum() for output in network(frames)).backward()


def acting(network: ActorCritic, frames: torch.Tensor) -> None:
    with network.frozen():
        for some in frames.repeat(4, 1, 1, 1).split(8):
            network.log_probs(some)


def fisher_products(network: ActorCritic, frames: torch.Tensor) -> None:
    parameters = network.policy_parameters()
    with network.linearized():
        product = fisher_product(network.log_probs(frames), parameters)
    for _ in range(3):
        product(flatten(parameters).detach())


def no_patches() -> contextlib.AbstractContextManager:
    return mock.patch.object(tiles, "distinct_patches", lambda frames, dtype: None)


def plain_later_layer(layer: torch.nn.Conv2d, relu: bool, plain: Kernel) -> Callable:
    return lambda maps: plain(patches.spread(maps))


def switched_off(trick: str) -> contextlib.AbstractContextManager:
    return {
        "all of them": mock.patch.object(fast, "is_recognised", lambda trunk: False),
        "patches": no_patches(),
        "later patches": mock.patch.object(patches, "later_layer", plain_later_layer),
        "tiles": mock.patch.object(trunk, "_geometry", lambda layer: None),
        "packed weights": mock.patch.object(fast, "PackedKernels", Kernels),
        "tangents": mock.patch.object(fast, "TangentKernels", Kernels),
    }[trick]


TRIALS: list[tuple[str, Work]] = [
    ("all of them", training_pass),
    ("patches", training_pass),
    ("later patches", training_pass),
    ("tiles", training_pass),
    ("all of them", acting),
    ("packed weights", acting),
    ("tangents", fisher_products),
]


def worth(trick: str, work: Work, network: ActorCritic, frames: torch.Tensor, rounds: int) -> float:
    def seconds() -> float:
        started = time.perf_counter()
        work(network, frames)
        return time.perf_counter() - started

    ratios = []
    # Patches need tiles, so tiles are judged without them.
    with no_patches() if trick == "tiles" else contextlib.nullcontext():
        for _ in range(rounds + 1):
            with switched_off(trick):
                without = seconds()
            ratios.append(without / seconds())
    return statistics.median(ratios[1:])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--games", nargs="+", default=["breakout", "phoenix", "battle_zone"])
    parser.add_argument("--rounds", type=int, default=7)
    arguments = parser.parse_args()
    columns = []
    for game in arguments.games:
        config = make_config({"game": game, "device": "cpu"})
        trainer = assembly.make_trainer(config, assembly.make_envs(config), assembly.place(config))
        played = trainer.collector.collect().batch.observations
        frames, network = played[torch.randperm(len(played))[:256]], trainer.network
        columns.append([worth(*trial, network, frames, arguments.rounds) for trial in TRIALS])
    rows = [
        (trick, work.__name__.replace("_", " "), *ratios)
        for (trick, work), *ratios in zip(TRIALS, *columns, strict=True)
    ]
    print(Table(("Trick", "In", *arguments.games), rows).markdown())


if __name__ == "__main__":
    main()
