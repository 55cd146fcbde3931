"""EMPI's peak memory over a long run, and with ten times the envs."""

import argparse
import contextlib
from functools import partial

from experiments.benchmarks import loops
from experiments.benchmarks.turns import Player


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--iterations", type=int, default=100)
    iterations = parser.parse_args().iterations
    for envs, last in ((loops.ENVS, iterations), (10 * loops.ENVS, 2)):
        loop = partial(loops.ours, envs=envs, device="cpu", checkpoint_every=30)
        with contextlib.closing(Player(loop)) as player:
            for iteration in range(2, last + 1):
                peak = player.turn().peak_megabytes
                if iteration % max(1, last // 5) == 0:
                    print(f"{envs} envs, iteration {iteration}: {peak:,.0f} MB", flush=True)


if __name__ == "__main__":
    main()
