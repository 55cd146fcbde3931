import re
import shutil
import subprocess

import numpy as np
import pytest
from scipy import stats

from atari_empi import UserError, report
from atari_empi.reports.results import load_results
from atari_empi.sweeps.folder import SweepFolder
from tests.reports.records import exported, write_run

HOSTILE = "=<script>&_"


@pytest.fixture(scope="module")
def sweep(tmp_path_factory):
    """Two agents on two games, and its report."""
    root = tmp_path_factory.mktemp("sweep")
    logged = {
        "bound/hellinger_worst_case": [2, 3, 4, 5],
        "bound/degradation_95": [None, 0.1, 0.2, 0.3],
        "audit/gain": [None, 0.01, None, -0.5],
        "audit/gain_se": [None, 0.01, None, 0.01],
        "my/$key": [1, "text", True, 4],
    }
    for game in ("breakout", "double_dunk"):
        for seed in (1, 2, 3):
            own = {"seed": seed, "game": game}
            capped = 40 * (game == "double_dunk")
            write_run(root / f"{HOSTILE}{game}{seed}", seed, capped=capped, logged=logged, **own)
            write_run(
                root / f"trpo{game}{seed}", seed - 1, algo="trpo", envs=4, iterations=8, **own
            )
    style = {"labels": {"TRPO envs=4": "TRPO δ $a^$ 50% " + "with a very long label " * 3}}
    report(root, metrics=["my/$key"], style=style)
    return root


def test_the_page_holds_its_figures_and_users_text_stays_text(sweep):
    page = (sweep / "report/report.html").read_text()
    assert "<script>" not in page
    assert "Unequal batch sizes (512, 1024)" in page
    figures = {path.stem for path in sweep.glob("report/figures/*.pdf")}
    assert page.count('src="data:image/png') == page.count("src=") == len(figures)
    wanted = ("learning", "iqm", "summary", "profiles", "improvement", "ladder", "metric-my-key")
    assert {f"classic-{name}" for name in wanted} < figures
    assert exported(sweep / "report", "classic-runs")[0]["Run"] == f"'{HOSTILE}breakout1"


def test_the_numbers_are_scipys(sweep):
    empi, *_ = exported(sweep / "report", "classic-scores")
    interval = stats.ttest_1samp([4, 8, 12], 0).confidence_interval()
    assert [float(empi[key]) for key in ("Score", "95% low", "95% high")] == pytest.approx(
        [8, *interval]
    )
    breakout = exported(sweep / "report", "classic-results")[0]
    assert float(breakout["EMPI envs=8 error"]) == pytest.approx(stats.sem([4, 8, 12]))
    normalised = (np.array([4, 8, 12]) - [[1.7], [-18.6]]) / [[28.8], [2.2]]
    iqm, _, median, _, mean, _ = exported(sweep / "report", "classic-summary")
    assert [float(row["Value"]) for row in (iqm, median, mean)] == pytest.approx(
        [stats.trim_mean(normalised, 0.25, None), np.median(normalised.mean(1)), normalised.mean()]
    )
    assert float(exported(sweep / "report", "classic-improvement")[0]["Probability"]) == 0.5


def test_every_table_states_its_step_and_none_mixes_in_another_budget(sweep):
    tables = {path.stem for path in sweep.glob("report/tables/*")} - {"classic-published"}
    assert len(tables) > 10
    for name in tables:
        assert {row["Steps"] for row in exported(sweep / "report", name)} == {"4096"}
        for suffix in ("md", "tex"):
            text = (sweep / f"report/tables/{name}.{suffix}").read_text()
            assert "The classic protocol. At 4,096 steps." in text
    assert "10000000" in {row["Steps"] for row in exported(sweep / "report", "classic-published")}


def test_the_share_of_capped_games_stands_beside_each_score(sweep):
    def shares(name):
        rows = exported(sweep / "report", f"classic-{name}")
        return [float(row["Capped %"]) for row in rows if row["Agent"].startswith("EMPI")]

    assert (shares("scores"), shares("summary")) == ([0, 40], [20] * 3)
    assert shares("runs") == [0] * 3 + [40] * 3
    assert "8 ± 2.31 (40% capped)" in (sweep / "report/tables/classic-results.md").read_text()
    assert "frame limit in Double Dunk" in (sweep / "report/report.html").read_text()


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="there is no LaTeX")
def test_everything_fits_an_article(sweep, tmp_path):
    command = ["pdflatex", "-halt-on-error", f"-output-directory={tmp_path}"]
    done = subprocess.run(
        [*command, "all-figures-and-tables.tex"],
        cwd=sweep / "report",
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        errors="replace",
    )
    assert done.returncode == 0, done.stdout
    assert not re.search("Overfull|too large", done.stdout)


def test_the_frames_hold_every_run_key_and_game(sweep):
    runs, metrics, games, remarks = load_results(sweep)
    assert remarks == []  # the report's own CSV files are not taken for runs
    assert runs.groupby("agent")["score"].mean().to_dict() == {"EMPI envs=8": 8, "TRPO envs=4": 8}
    assert (len(metrics), len(games)) == (6 * 4 + 6 * 8, 7200)
    first = metrics[metrics["run"] == runs["run"][0]]
    assert first["my/$key"].tolist() == [1, "text", True, 4]
    assert first["policy/tv"].tolist() == [0.01, 0.02, 0.03, 0.04]
    assert len(load_results([sweep, sweep / runs["run"][0]]).runs) == len(runs)


def test_a_mistyped_metric_is_refused_with_a_suggestion(tmp_path):
    write_run(tmp_path / "run", 1, logged={"loss/value": [1] * 4})
    with pytest.raises(UserError, match="did you mean 'loss/value'"):
        report(tmp_path, metrics="loss/valeu")
    assert not (tmp_path / "report").exists()


def test_a_report_on_runs_that_have_not_started_lists_them(tmp_path):
    SweepFolder(tmp_path).write_plan({"waiting": {}})
    assert "waiting" in report(tmp_path).page.read_text()
