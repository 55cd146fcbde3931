"""Trees of runs, as one page with its figures and tables."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

from atari_empi.errors import UserError, suggestion
from atari_empi.reports import plotting, sources
from atari_empi.reports.chapter import Chapter
from atari_empi.reports.figures import look
from atari_empi.reports.history import Remark
from atari_empi.reports.page import Page
from atari_empi.reports.study import Study, load_studies
from atari_empi.reports.style import ScoreKind, read_style
from atari_empi.reports.table import Table
from atari_empi.runs.folder import find_runs
from atari_empi.settings import read_count


class Report(NamedTuple):
    page: Path
    learning_curves: list[Path]
    degradation_plots: list[Path]
    remarks: list[Remark]
    """The runs that are unfinished, damaged, missing or left out."""


def report(
    root: sources.Roots,
    out: Path | str | None = None,
    at_steps: int | str | None = None,
    *,
    scores: ScoreKind = "training",
    metrics: str | Sequence[str] = (),
    style: Path | str | dict[str, Any] | None = None,
) -> Report:
    """Report on the runs below one folder or several, into `out` or the first one's report/.

    Each game's runs are compared at `at_steps`, by default the end of the shortest finished one.
    `metrics` are more logged keys to plot, and `style` is a style file or what one would hold.
    """
    roots, chosen = sources.root_paths(root), read_style(style)
    keys = [metrics] if isinstance(metrics, str) else list(dict.fromkeys(metrics))
    steps = read_count("at_steps", at_steps) if at_steps else None
    folder = Path(out or (roots[0].parent if roots[0].is_file() else roots[0]) / "report")
    title = f"atari-empi: {', '.join(path.name for path in roots)}"
    page = Page(title, folder.expanduser(), chosen.width)
    studies, remarks = load_studies(roots, steps, chosen, scores, keys)
    _check_logged(keys, studies, roots)
    if remarks:
        page.chapter("Runs to know about")
        caption = "Runs to know about. An unfinished one counts where it has reached the step."
        page.table("remarks", Table(("Run", "State", "Detail"), remarks, caption))
    learning_curves, degradation_plots = [], []
    with plotting.style(look.STYLE):
        for study in studies:
            chapter = Chapter(page, study, chosen, scores)
            learning_curves += chapter.learning(steps)
            chapter.scores()
            chapter.across_games()
            degradation_plots += chapter.degradation()
            chapter.updates()
            chapter.metrics(keys)
    return Report(page.write(), learning_curves, degradation_plots, remarks)


def _check_logged(keys: Sequence[str], studies: Sequence[Study], roots: Sequence[Path]) -> None:
    for key in keys:
        if studies and not any(study.logging(key).agents for study in studies):
            runs = [run for study in studies for *_, runs in study.groups() for run in runs]
            known = {column for run in runs for column in run.metrics}
            for root in filter(Path.is_dir, roots):
                known.update(*(folder.last_metrics() for folder in find_runs(root)))
            hint = suggestion(key, known - {key})
            raise UserError(f"metric: no run has logged a number under {key!r}{hint}")
