"""`atari-empi verify`."""

from __future__ import annotations

import argparse
import itertools
from collections import defaultdict
from statistics import median
from typing import TYPE_CHECKING, Any

from atari_empi.cli.flags import path, whole_number
from atari_empi.cli.output import number, print_table

if TYPE_CHECKING:
    from atari_empi.reports.intervals import Interval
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
            (task, algo, critic): calibration.calibrate(
                mdps[task], algo, critic, arguments.updates, arguments.seed
            )
            for task, algo, critic in itertools.product(
                mdps, calibration.SETTINGS, calibration.CRITICS
            )
        }
        _print_calibration(results)

    plotting.save(figures.returns(races), arguments.out / "returns")
    plotting.save(figures.bounds_and_truth(looseness), arguments.out / "bounds")
    learned = {key[:2]: result for key, result in results.items() if key[2] == "learned"}
    plotting.save(figures.calibration(learned), arguments.out / "calibration")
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
    from atari_empi.tabular.calibration import Calibration

    names = ("MDP", "algo", "critic")
    for title, kept, columns in [
        ("The hold-out gain, as means over the updates", (0, 1, 2), _holdout_columns),
        ("Each degradation figure's median, and how often it held", (0, 1), _ladder_columns),
        ("The audit, as means over the audited updates", (0, 2), _audit_columns),
    ]:
        groups = defaultdict(list)
        for key, result in results.items():
            groups[tuple(key[index] for index in kept)].append(result)
        rows = {key: columns(Calibration.pooled(group)) for key, group in groups.items()}
        print(f"\n{title}:")
        header = (*(names[index] for index in kept), *next(iter(rows.values())))
        print_table(header, [(*key, *row.values()) for key, row in rows.items()])


def _with_reach(mean: float, error: Interval) -> str:
    return f"{mean:.4f} ± {error.high - error.value:.4f}"


def _holdout_columns(result: Calibration) -> dict[str, str]:
    return {
        "true gain": f"{result.true_gain.mean():.4f}",
        "in-sample": f"{result.in_sample_gain.mean():.3f}",
        "hold-out": _with_reach(result.holdout_gain.mean(), result.holdout_error),
        "interval held": f"{result.holdout_coverage:.0%}",
        "95% figure held": f"{result.held(result.degradation_95):.1%}",
        "ε̂ ÷ ε": number(result.epsilon.mean() / result.true_epsilon.mean()),
    }


def _ladder_columns(result: Calibration) -> dict[str, str]:
    ladder = {
        "the paper's": (-result.lower).clip(min=0),
        "Hellinger": result.hellinger_worst_case,
        "95% figure": result.degradation_95,
    }
    return {
        "updates": f"{len(result.true_gain):,}",
        "harmful": f"{(result.true_gain < 0).mean():.0%}",
        "true |gain|": f"{median(abs(result.true_gain)):.2g}",
        **{name: f"{median(each):.3g} ({result.held(each):.1%})" for name, each in ladder.items()},
    }


def _audit_columns(result: Calibration) -> dict[str, str]:
    return {
        "audits": f"{len(result.audit_gain):,}",
        "true gain": f"{result.audited_true_gain.mean():.4f}",
        "audit": _with_reach(result.audit_gain.mean(), result.audit_error),
        "interval held": f"{result.audit_coverage:.0%}",
    }
