"""A tree of runs, as one page with its figures and tables."""

from pathlib import Path
from typing import NamedTuple

from atari_empi.reports import degradation_tables, falls, figures, published, score_tables
from atari_empi.reports.aggregate import aggregate
from atari_empi.reports.page import Page
from atari_empi.reports.study import Remark, Study, load_studies
from atari_empi.reports.table import Table
from atari_empi.settings import read_count

# The worst-case estimate grows with each of these.
_MUST_MATCH = {
    "batch_size": "batch sizes",
    "gamma": "discounts",
    "advantage_error": "advantage errors",
}


class Report(NamedTuple):
    page: Path
    learning_curves: list[Path]
    degradation_plots: list[Path]
    remarks: list[Remark]
    """The runs that are unfinished, damaged, missing or left out."""


def report(
    root: Path | str, out: Path | str | None = None, at_steps: int | str | None = None
) -> Report:
    """Report on the runs below `root`, into `out` or `root`/report.

    Each game's runs are compared at `at_steps`, by default the last step that they have in common.
    """
    root = Path(root).expanduser()
    studies, remarks = load_studies(root, read_count("at_steps", at_steps) if at_steps else None)
    page = Page(f"atari-empi: {root.resolve().name}", Path(out or root / "report").expanduser())
    if remarks:
        page.heading(2, "Runs to know about")
        page.text("An unfinished run counts wherever it has reached the step of the comparison.")
        page.table("remarks", Table(("Run", "State", "Detail"), remarks))
    learning_curves, degradation_plots = [], []
    for study in studies:
        styles = figures.agent_styles(study.agents)
        page.heading(2, f"The {study.protocol} protocol")
        learning_curves.append(_learning(page, study, styles))
        _final_scores(page, study)
        _across_games(page, study, styles)
        degradation_plots += _updates(page, study, styles)
        _falls(page, study)
        _against_the_outcome(page, study)
    return Report(page.write(), learning_curves, degradation_plots, remarks)


def _learning(page: Page, study: Study, styles: figures.Styles) -> Path:
    page.heading(3, "Learning curves")
    page.text(
        "Raw whole-game scores in training: the mean over seeds, with Student's 95% interval. One "
        "seed gives no interval. Times compare only between runs on like hardware."
    )
    by_steps = figures.learning_curves(study, styles, wall_clock=False)
    path = page.figure(f"{study.protocol}-learning", by_steps, "Score against steps")
    by_time = figures.learning_curves(study, styles, wall_clock=True)
    page.figure(f"{study.protocol}-learning-time", by_time, "Score against wall-clock time")
    return path


def _final_scores(page: Page, study: Study) -> None:
    page.heading(3, "Final scores")
    page.text(f"The mean of the last 100 training games at the step shown. {published.CAVEAT}")
    page.table(f"{study.protocol}-scores", score_tables.final_scores(study))
    page.heading(4, "Every seed")
    page.table(f"{study.protocol}-runs", score_tables.every_run(study))


def _across_games(page: Page, study: Study, styles: figures.Styles) -> None:
    page.heading(3, "Across games")
    scores = aggregate(study)
    included = scores.games if scores else []
    if left_out := [each.game for each in study.comparisons if each.game not in included]:
        reason = "Left out for want of a human score, or of a score from every agent"
        page.text(f"{reason}: {', '.join(left_out)}.", warning=True)
    if scores is None:
        return
    page.text(
        f"Human-normalised scores on {len(included)} game(s) at {scores.steps:,} steps, with 95% "
        "stratified bootstrap intervals (Agarwal et al. 2021). These need two seeds in every game, "
        "and with few seeds they are too narrow."
    )
    name = study.protocol
    page.figure(f"{name}-summary", figures.summaries(scores, styles), "IQM, median and mean")
    page.table(f"{name}-summary", score_tables.summaries(scores))
    page.figure(f"{name}-profiles", figures.profiles(scores, styles), "Performance profiles")
    if (improvements := score_tables.improvements(scores)).rows:
        page.heading(4, "The probability that EMPI beats each baseline")
        page.table(f"{name}-improvement", improvements)


def _updates(page: Page, study: Study, styles: figures.Styles) -> list[Path]:
    page.heading(3, "EMPI against TRPO, iteration by iteration")
    page.text(
        "Estimates from samples, never guarantees, in units of discounted training return. A "
        "policy that stands still has no worst case, so read each beside its gain. The in-sample "
        "gain flatters; the hold-out gain is measured on the next batch, and its interval is that "
        "measurement's own error. The table has the means over updates and seeds."
    )
    page.table(f"{study.protocol}-updates", degradation_tables.updates(study))
    paths = []
    for each in study.comparisons:
        page.heading(4, each.game)
        for setting, plural in _MUST_MATCH.items():
            values = sorted({getattr(runs[0].config, setting) for runs in each.runs.values()})
            if len(values) > 1:
                unequal = f"Unequal {plural} ({', '.join(map(str, values))})"
                page.text(f"{unequal}: these worst cases are not comparable.", warning=True)
        name, figure = f"{study.protocol}-degradation-{each.game}", figures.updates(each, styles)
        paths.append(page.figure(name, figure, f"The updates on {each.game}, as means over seeds"))
    return paths


def _falls(page: Page, study: Study) -> None:
    page.heading(3, "What really happened")
    page.text(
        f"Each block of {falls.BLOCK} games is compared with the one before it. A fall counts when "
        f"it is beyond the noise (Welch's one-sided test at {falls.FALSE_ALARM_RATE:.1%}); a "
        "policy that never changed would show the number under By chance. The drawdown is the "
        "furthest that any seed's last-100 mean sank below its best, noise included. Sizes are in "
        "game points."
    )
    page.table(f"{study.protocol}-falls", degradation_tables.real_falls(study))


def _against_the_outcome(page: Page, study: Study) -> None:
    page.heading(4, "The estimate against the hold-out")
    page.text(
        "Each update's estimated worst case beside the loss that the next batch showed, both in "
        "discounted training return. A gain counts as no loss. One update's hold-out is mostly "
        "noise, so these losses cannot rank agents: updates worth nothing would show about the "
        "mean under By noise. A loss is past the worst case if its whole 95% interval is."
    )
    page.table(f"{study.protocol}-holdout", degradation_tables.holdout_losses(study))
    page.heading(4, "For the gain")
    page.text(
        "The gain is the score above published random play. Each run's worst cases and its "
        "largest drawdown are divided by it, so compare within one game only. A few updates can "
        "dominate the mean, and a rising score hides drawdown."
    )
    page.table(f"{study.protocol}-per-gain", degradation_tables.for_the_gain(study))
