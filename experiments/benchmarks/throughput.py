"""Steps per second and peak memory, beside Stable-Baselines3 and the floor.

Every contender takes one iteration in turn, so a machine's moods reach them all alike.
"""

import argparse
import contextlib
import re
import statistics
import sys
from collections.abc import Iterable
from functools import partial

from atari_empi.reports.table import Table
from atari_empi.runs import hardware
from experiments.benchmarks import loops
from experiments.benchmarks.turns import Loop, Player, Turn

PEERS = {"ppo": "SB3 PPO", "trpo": "sb3-contrib TRPO"}
VECTOR_ENVS = ("DummyVecEnv", "SubprocVecEnv")


def contenders(device_name: str, game: str) -> dict[str, Loop]:
    device = hardware.choose_device(device_name)
    entries: dict[str, Loop] = {}
    for precision in ("bf16", "float32") if hardware.has_native_bf16(device) else ("float32",):
        for algo in ("empi", "ppo", "trpo"):
            settings = {"algo": algo, "precision": precision, "device": device.type, "game": game}
            entries[f"{algo.upper()}, {precision}"] = partial(loops.ours, **settings)
    if device.type == "cuda":
        entries["EMPI, no CUDA graphs"] = partial(
            loops.ours, game=game, device="cuda", cuda_graphs=False
        )
    for algo, name in PEERS.items():
        for kind in VECTOR_ENVS:
            settings = {"algo": algo, "vector_env": kind, "device": device.type, "game": game}
            entries[f"{name}, {kind}"] = partial(loops.peer, **settings)
    return entries | {"Floor": partial(loops.floor, device=device.type, game=game)}


def peers_of(name: str, names: Iterable[str]) -> list[str]:
    return [each for each in names if each.startswith(PEERS["trpo" if "TRPO" in name else "ppo"])]


def results(turns: dict[str, list[Turn]]) -> Table:
    def seconds(name: str) -> float:
        return statistics.median(turn.seconds for turn in turns[name])

    def speed_ratios(name: str, other: str) -> list[float]:
        return [b.seconds / a.seconds for a, b in zip(turns[name], turns[other], strict=True)]

    rows = []
    for name in turns:
        ratios = speed_ratios(name, min(peers_of(name, turns), key=seconds))
        has_floor = "EMPI" in name and "Floor" in turns
        of_floor = statistics.median(speed_ratios(name, "Floor")) if has_floor else None
        spread = (statistics.median(ratios), min(ratios), max(ratios))
        memory = round(turns[name][-1].peak_megabytes)
        rows.append((name, round(loops.BATCH / seconds(name)), *spread, of_floor, memory))
    return Table(("", "Steps/s", "× peer", "Least", "Most", "× floor", "Peak MB"), rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=7)
    parser.add_argument("--game", default="breakout", help="As ALE names its ROM.")
    parser.add_argument("--device", choices=("auto", "cpu", "cuda"), default="auto")
    parser.add_argument(
        "--only", default="", help="A pattern for the rows' names, such as 'EMPI|SB3 PPO, Dummy'."
    )
    arguments = parser.parse_args()
    everyone = contenders(arguments.device, arguments.game)
    try:
        entries = {name: loop for name, loop in everyone.items() if re.search(arguments.only, name)}
    except re.error as error:
        parser.error(f"--only is not a regular expression: {error}")
    if not entries or not all(peers_of(name, entries) for name in entries):
        parser.error(f"--only must keep each row's peer; the rows are {'; '.join(everyone)}")
    with contextlib.ExitStack() as stack:
        players = {
            name: stack.enter_context(contextlib.closing(Player(loop)))
            for name, loop in entries.items()
        }
        turns: dict[str, list[Turn]] = {name: [] for name in players}
        for index in range(arguments.rounds):
            print(f"round {index + 1} of {arguments.rounds}", file=sys.stderr)
            for name, player in players.items():
                turns[name].append(player.turn())
    print(results(turns).markdown())


if __name__ == "__main__":
    main()
