"""`atari-empi verify`."""

from __future__ import annotations

import argparse
import itertools
from typing import TYPE_CHECKING, Any

from atari_empi.cli.flags import path, whole_number
from atari_empi.cli.output import number, print_table

if TYPE_CHECKING:
    from atari_empi.tabular.calibration import Calibration
    from atari_empi.tabular.race import Race


def add_commands(commands: Any) -> None:
    parser = commands.add_parser(
        "verify",
        help="check the paper's results and the sampled estimates on exact MDPs",
        description="Check every bound against the truth. Exits with 1 if one is violated.",
        formatter_class=argparse.ArgumentDefaultsHelpFormatter,
    )
    parser.add_argument(
        "--out", type=path, default="verify", metavar="DIR", help="For the figures."
    )
    parser.add_argument(
        "--cases", type=whole_number(1, 10**6), default=10_000, help="Random cases."
    )
    parser.add_argument(
        "--updates", type=whole_number(2, 10**5), default=50, help="Updates in each calibration."
    )
    parser.add_argument("--seed", type=whole_number(0, 10**9), default=0, help="Seeds both.")
    parser.set_defaults(run=run)


def run(arguments: argparse.Namespace) -> int:
    from atari_empi.fast.process import torch_threads
    from atari_empi.reports import plotting
    from atari_empi.tabular import calibration, cases, claims, figures, race

    arguments.out.mkdir(parents=True, exist_ok=True)
    # The matrices are too small for a second thread to pay.
    with torch_threads(1):
        random = list(cases.random_cases(arguments.cases, arguments.seed))
        everything = [*random, *cases.tight_cases()]
        verdicts = [claims.check(result, everything) for result in claims.CLAIMS]
        print_table(
            ("result", "cases", "violations", "least slack"),
            [
                (v.result, f"{v.cases:,}", str(v.violations), f"{v.least_slack:.2g}")
                for v in verdicts
            ],
        )
        looseness = claims.looseness("Max-divergence bound", random)
        print("\nPenalties as multiples of Corollary 1's:")
        penalties = {"max-divergence": looseness} | {
            f"Hellinger, γ = {gamma}": claims.looseness("Hellinger bound", at_gamma)
            for gamma in (0.3, 0.9, 0.99, 0.999)
            if (at_gamma := [each for each in random if each.gamma == gamma])
        }
        print_table(
            ("bound", "5%", "median", "95%"),
            [
                (name, *(number(ratios.quantile(q).item()) for q in (0.05, 0.5, 0.95)))
                for name, ratios in penalties.items()
            ],
        )

        races = race.standard_races()
        _print_races(races)

        mdps = calibration.standard_mdps()
        results = {
            (task, algo, values): calibration.calibrate(
                mdps[task], algo, values == "exact", arguments.updates, arguments.seed
            )
            for task, values, algo in itertools.product(
                mdps, ("exact", "learned"), ("empi", "trpo")
            )
        }
        _print_calibration(results)

    plotting.save(figures.returns(races), arguments.out / "returns")
    plotting.save(figures.bounds_and_truth(looseness), arguments.out / "bounds")
    plotting.save(figures.calibration(results), arguments.out / "calibration")
    violations = sum(verdict.violations for verdict in verdicts)
    violations += sum(each.losses(method) for each in races.values() for method in each.returns)
    print(f"\n{violations:,} violations. Figures: {arguments.out}")
    return int(violations > 0)


def _print_races(races: dict[str, Race]) -> None:
    from atari_empi.tabular.race import METHODS

    def outcome(race: Race, method: str) -> str:
        if method not in race.returns:
            return "-"
        if race.losses(method):
            return "LOST RETURN"
        shares = race.share_closed(method)
        if shares[-1] >= 0.9:
            return str(next(index for index, share in enumerate(shares) if share >= 0.9))
        return f"{shares[-1]:.0%} after {len(shares) - 1}" if shares[-1] else "no step"

    print("\nIterations to close 90% of the gap to the optimum:")
    rows = [(name, *(outcome(race, method) for method in METHODS)) for name, race in races.items()]
    print_table(("MDP", *METHODS), rows)


def _print_calibration(results: dict[tuple[str, str, str], Calibration]) -> None:
    def columns(result: Calibration) -> dict[str, str]:
        error = result.holdout_error
        return {
            "true gain": f"{result.true_gain.mean():.4f}",
            "in-sample": f"{result.in_sample_gain.mean():.3f}",
            "hold-out": f"{result.holdout_gain.mean():.4f} ± {error.high - error.value:.4f}",
            "interval held": f"{result.coverage:.0%}",
            "lower bound": number(result.lower.mean()),
            "bound held": f"{result.bound_held:.0%}",
            "ε̂ ÷ ε": number(result.epsilon.mean() / result.true_epsilon.mean()),
        }

    print("\nSampled estimates against the truth, as means over the updates:")
    rows = {key: columns(result) for key, result in results.items()}
    header = ("MDP", "algo", "values", *next(iter(rows.values())))
    print_table(header, [(*key, *row.values()) for key, row in rows.items()])
