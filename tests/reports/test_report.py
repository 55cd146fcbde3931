import csv
import shutil

import numpy as np
import pytest
from scipy import stats

from atari_empi import report
from atari_empi.reports import curves, figures, score_tables
from atari_empi.reports.aggregate import aggregate
from atari_empi.reports.study import load_studies
from atari_empi.reports.table import Table
from atari_empi.runs.folder import Manifest, RunFolder, Status
from atari_empi.runs.logs import append
from atari_empi.runs.parsing import make_config
from atari_empi.sweeps.folder import SweepFolder


def write_run(path, score, iterations=4, state="finished", **settings):
    """Each iteration ends 100 games, which score `score` times its number."""
    config = make_config({"steps": 4096, **settings})
    folder = RunFolder(path)
    path.mkdir(parents=True)
    folder.write_manifest(Manifest(config, "id", []))
    for i in range(1, iterations + 1):
        steps = i * config.batch_size
        append(folder.episodes_file, [{"steps": steps, "score": score * i, "length": 1}] * 100)
        row = {
            "iteration": i,
            "steps": steps,
            "time/elapsed": i,
            "score/mean100": score * i,
            "score/games": 100 * i,
        }
        row |= dict.fromkeys(
            [
                "policy/tv",
                "policy/kl",
                "bound/surrogate",
                "bound/worst_case_degradation",
                "bound/kl_worst_case",
            ],
            i / 100,
        )
        if i > 1:
            row |= {"bound/holdout_gain": i, "bound/holdout_gain_se": 3}
        append(folder.metrics_file, [row])
    folder.write_status(Status(state, steps))
    return folder


def scores(comparison):
    return {
        a.label: [run.score_at(comparison.steps) for run in runs]
        for a, runs in comparison.runs.items()
    }


def test_runs_are_grouped_by_what_differs_and_protocols_are_kept_apart(tmp_path):
    write_run(tmp_path / "a", 1)
    write_run(tmp_path / "b", 2, seed=2, threads=4)
    write_run(tmp_path / "c", 3, empi={"scale": 0.5})
    write_run(tmp_path / "deep" / "d", 4, algo="trpo")
    write_run(tmp_path / "e", 5, protocol="sticky")
    (classic, sticky), remarks = load_studies(tmp_path)
    assert scores(*classic.comparisons) == {
        "EMPI scale=0.015": [4, 8],
        "EMPI scale=0.5": [12],
        "TRPO": [16],
    }
    assert scores(*sticky.comparisons) == {"EMPI": [20]}
    assert remarks == []


def test_seeds_from_unlike_nodes_are_one_agent_and_each_shows_its_precision(tmp_path):
    full, half, damaged = {"precision": "float32"}, {"precision": "bfloat16"}, {}
    for seed, launches in enumerate([[full], [half, full, half], [damaged]]):
        folder = write_run(tmp_path / str(seed), 1, seed=seed)
        folder.write_manifest(folder.manifest()._replace(launches=launches))
    (study,), _ = load_studies(tmp_path)
    assert [(row[1], row[-1]) for row in score_tables.every_run(study).rows] == [
        ("EMPI", "float32"),
        ("EMPI", "bfloat16, float32"),
        ("EMPI", "unknown"),
    ]


def test_runs_of_different_lengths_meet_at_a_common_step(tmp_path):
    write_run(tmp_path / "long", 1, iterations=9)
    write_run(tmp_path / "short", 1, iterations=3, algo="ppo", steps=3072)
    write_run(tmp_path / "other game", 1, iterations=2, game="pong", steps=2048)
    write_run(tmp_path / "other game too", 1, game="pong", algo="ppo")
    (study,), _ = load_studies(tmp_path)
    assert scores(study.comparisons[0]) == {"EMPI": [3], "PPO": [3]}
    assert aggregate(study).steps == 2048
    assert scores(load_studies(tmp_path, at_steps=1500)[0][0].comparisons[0]) == {
        "EMPI": [1],
        "PPO": [1],
    }


def test_runs_in_progress_meet_at_the_shortest_but_a_dead_one_cuts_nobody(tmp_path):
    for seed, iterations in enumerate([8, 7, 6]):
        write_run(tmp_path / str(seed), 1, iterations, "stopped", seed=seed)
    write_run(tmp_path / "dead", 1, 1, "failed", algo="trpo")
    write_run(tmp_path / "no human score", 1, 1, game="adventure", steps=1024)
    (study,), remarks = load_studies(tmp_path)
    assert scores(study.comparisons[1]) == {"EMPI": [6, 6, 6]}
    assert {("2", "shortest"), ("dead", "left out")} < {remark[:2] for remark in remarks}
    assert aggregate(study).steps == 6 * 1024


def test_no_run_is_dropped_silently(tmp_path):
    shutil.copytree(write_run(tmp_path / "good", 1).path, tmp_path / "twin")
    write_run(tmp_path / "straggler", 1, iterations=1, state="running", seed=2)
    garbled = write_run(tmp_path / "garbled", 1, seed=3).metrics_file
    garbled.write_text("{" + garbled.read_text())
    write_run(tmp_path / "no config", 1, seed=4).config_file.unlink()
    write_run(tmp_path / "no games", 1, seed=5).episodes_file.unlink()
    SweepFolder(tmp_path).write_plan({"unstarted": {"seed": 6}})
    (study,), remarks = load_studies(tmp_path)
    assert scores(*study.comparisons) == {"EMPI": [4]}
    assert [remark[:2] for remark in remarks] == [
        ("garbled", "damaged"),
        ("no config", "damaged"),
        ("no games", "damaged"),
        ("straggler", "killed"),
        ("straggler", "left out"),
        ("twin", "left out"),
        ("unstarted", "missing"),
    ]


def test_linked_runs_count_once_even_without_a_status(tmp_path):
    write_run(tmp_path / "elsewhere", 1).status_file.unlink()
    write_run(tmp_path / "picked" / "own", 2, seed=2)
    (tmp_path / "picked" / "linked").symlink_to(tmp_path / "elsewhere")
    (tmp_path / "picked" / "loop").symlink_to(tmp_path / "picked")
    (study,), remarks = load_studies(tmp_path / "picked")
    assert (scores(*study.comparisons), remarks) == ({"EMPI": [4, 8]}, [])


def test_a_new_report_removes_the_old_ones_files_and_no_others(tmp_path):
    write_run(tmp_path / "run", 1)
    report(tmp_path, at_steps="1M")
    (tmp_path / "report" / "tables" / "classic-mine.tex").write_text("mine")
    assert (tmp_path / "report" / "tables" / "remarks.tex").exists()
    report(tmp_path)
    left = {path.name for path in tmp_path.glob("report/tables/*.tex")}
    assert "classic-mine.tex" in left
    assert "remarks.tex" not in left


def test_running_gains_pair_each_update_with_the_next_records_holdout(tmp_path):
    for seed in (1, 2):
        write_run(tmp_path / str(seed), 1, seed=seed)
    (runs,) = load_studies(tmp_path)[0][0].comparisons[0].runs.values()
    in_sample, held_out = curves.running_gains(runs, 4096)
    assert in_sample.y == pytest.approx([1, 1.5, 2])
    assert held_out.y == pytest.approx([2, 2.5, 3])
    assert held_out.reach == pytest.approx(
        stats.t.ppf(0.975, [14, 28, 42]) * 3 / np.sqrt([2, 4, 6])
    )


def test_a_wide_interval_does_not_flatten_the_learning_curve(tmp_path):
    for seed in (1, 3):
        write_run(tmp_path / str(seed), seed, seed=seed)
    (study,), _ = load_studies(tmp_path)
    (axes,) = figures.learning_curves(study, figures.agent_styles(study.agents), False).axes
    assert axes.get_ylim() == pytest.approx((0, 10), abs=0.1)  # the means run from 2 to 8


@pytest.mark.filterwarnings("error::RuntimeWarning")
def test_seeds_that_share_no_stretch_of_time_give_an_empty_panel(tmp_path):
    for seed in (1, 2):
        write_run(tmp_path / str(seed), 1, seed=seed)
    (study,), _ = load_studies(tmp_path)
    ((_, slow),) = study.comparisons[0].runs.values()
    slow.metrics["time/elapsed"] += 100
    (axes,) = figures.learning_curves(study, figures.agent_styles(study.agents), True).axes
    assert np.isnan(axes.lines[0].get_ydata()).all()


def test_the_page_its_figures_and_its_numbers(tmp_path):
    hostile = "=<script>&_"
    for seed in (1, 2, 3):
        write_run(
            tmp_path / f"{hostile}{seed}", seed, seed=seed, backend="gymnasium", wrappers="$a^$:b"
        )
        write_run(tmp_path / f"trpo{seed}", seed - 1, seed=seed, algo="trpo", envs=4, iterations=8)
    result = report(tmp_path)
    page, tables = result.page.read_text(), tmp_path / "report" / "tables"
    assert "<script>" not in page
    assert "Unequal batch sizes (512, 1024)" in page
    assert page.count('src="data:image/png') == page.count("src=") == 5
    assert len(list(tmp_path.glob("report/figures/*.pdf"))) == 5

    def rows(name):
        return list(csv.DictReader((tables / f"classic-{name}.csv").read_text().splitlines()))

    empi, trpo, *others = rows("scores")
    interval = stats.ttest_1samp([4, 8, 12], 0).confidence_interval()
    assert [float(empi[key]) for key in ("Score", "95% low", "95% high")] == pytest.approx(
        [8, *interval]
    )
    assert (trpo["Steps"], trpo["Score"]) == ("4096", "8.0")
    assert "Schulman et al. 2017" in {row["Source"] for row in others}
    assert float(rows("summary")[0]["Value"]) == pytest.approx((8 - 1.7) / 28.8)
    assert float(rows("improvement")[0]["Probability"]) == 0.5
    assert rows("runs")[0]["Run"] == f"'{hostile}1"


def test_a_report_on_runs_that_have_not_started_lists_them(tmp_path):
    SweepFolder(tmp_path).write_plan({"waiting": {}})
    assert "waiting" in report(tmp_path).page.read_text()


def test_text_stays_text_in_markdown_and_latex():
    table = Table(["95%", "n"], [["a|b <i>\n[c]_\\$", -1234.5], ["x", float("nan")]])
    assert table.markdown().splitlines()[2:] == [r"| a\|b \<i\> \[c\]\_\\\$ | -1,234 |", "| x |  |"]
    assert r"95\% & n \\" in table.latex()
    assert (
        r"a\textbar{}b \textless{}i\textgreater{} {[}c]\_\textbackslash{}\$ & -1,234 \\"
        in table.latex()
    )
