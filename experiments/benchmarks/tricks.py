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
from atari_empi.fast import patches, trunk
from atari_empi.fast.kernels import Kernel, Kernels
from atari_empi.networks import ActorCritic
from atari_empi.reports.table import Table
from atari_empi.runs import assembly
from atari_empi.runs.parsing import make_config

Work = Callable[[ActorCritic, torch.Tensor], object]


def update(network: ActorCritic, frames: torch.Tensor) -> None:
    """The passes of one of EMPI's iterations, acting aside."""
    batch = network.indexed(frames.clone())
    for _ in range(4):
        for rows in torch.randperm(len(batch)).split(256):
            sum(output.sum() for output in network(batch.index_select(0, rows))).backward()
    for _ in range(2):
        network.batch_log_probs(batch)


def acting(network: ActorCritic, frames: torch.Tensor) -> None:
    with network.frozen():
        (encode,) = network.encoders(1)
        for step in frames.split(8):
            encode(step)


def fisher_products(network: ActorCritic, frames: torch.Tensor) -> None:
    parameters = network.policy_parameters()
    with network.linearized():
        product = fisher_product(network.log_probs(frames[::5]), parameters)
    for _ in range(3):
        product(flatten(parameters).detach())


def no_patches() -> contextlib.AbstractContextManager:
    return mock.patch.object(patches, "_repeating", lambda frames, limits: None)


def plain_later_layer(layer: torch.nn.Conv2d, relu: bool, plain: Kernel) -> Callable:
    return lambda maps: plain(patches.spread(maps))


def switched_off(trick: str) -> contextlib.AbstractContextManager:
    return {
        "all of them": mock.patch.object(fast, "is_recognised", lambda trunk: False),
        "patches": no_patches(),
        "later patches": mock.patch.object(patches, "later_layer", plain_later_layer),
        "one search": mock.patch.object(fast._Accelerated, "indexed", ActorCritic.indexed),
        "tiles": mock.patch.object(trunk, "_geometry", lambda layer: None),
        "changes": mock.patch.object(fast._Accelerated, "encoders", ActorCritic.encoders),
        "packed weights": mock.patch.object(fast, "PackedKernels", Kernels),
        "tangents": mock.patch.object(fast, "TangentKernels", Kernels),
    }[trick]


TRIALS: list[tuple[str, Work]] = [
    ("all of them", update),
    ("patches", update),
    ("later patches", update),
    ("one search", update),
    ("tiles", update),
    ("all of them", acting),
    ("changes", acting),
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
    parser.add_argument("--games", nargs="+", default=["breakout", "name_this_game", "battle_zone"])
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--precision", default="auto", help="As `train` takes it.")
    arguments = parser.parse_args()
    columns = []
    for game in arguments.games:
        config = make_config({"game": game, "device": "cpu", "precision": arguments.precision})
        trainer = assembly.make_trainer(config, assembly.make_envs(config), assembly.place(config))
        frames, network = trainer.collector.collect().batch.observations, trainer.network
        columns.append([worth(*trial, network, frames, arguments.rounds) for trial in TRIALS])
    rows = [
        (trick, work.__name__.replace("_", " "), *ratios)
        for (trick, work), *ratios in zip(TRIALS, *columns, strict=True)
    ]
    print(Table(("Trick", "In", *arguments.games), rows).markdown())


if __name__ == "__main__":
    main()
