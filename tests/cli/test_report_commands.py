import json
import os
import subprocess

import pytest

from atari_empi import train
from atari_empi.cli import main
from atari_empi.reports.study import load_studies
from tests.helpers import COMMAND, tiny
from tests.reports.records import exported, write_run


def test_report_works_from_a_notebook_on_a_folder_whose_name_is_not_utf8(tmp_path):
    root = tmp_path / os.fsdecode(b"caf\xe9")
    write_run(root / root.name, 1)
    (tmp_path / "matplotlibrc").write_text("text.usetex: True\ntext.latex.preamble: \\nonsense")
    notebook = {
        "MPLBACKEND": "module://matplotlib_inline.backend_inline",
        "PYTHONIOENCODING": "utf-8:strict",
        "MATPLOTLIBRC": str(tmp_path),
    }
    done = subprocess.run(
        [*COMMAND, "report", root], env=os.environ | notebook, capture_output=True, text=True
    )
    assert (done.returncode, done.stderr) == (0, "")
    assert exported(root / "report", "classic-runs")[0]["Run"] == "caf?"


def test_report_takes_several_trees_and_names_what_it_could_not_read(tmp_path, capsys):
    for tree in "ab":
        (tmp_path / f"{tree}.csv").write_text(
            f"algorithm,game,seed,steps,score\n{tree},adventure,1,1M,{ord(tree)}\n"
        )
    (tmp_path / "style.toml").write_text('[[logs]]\npath = "a.csv"\nprotocol = "sticky"\n')
    trees = [str(tmp_path / name) for name in ("a.csv", "b.csv")]
    assert main(["report", *trees, "--style", str(tmp_path / "style.toml")]) == 0
    assert "warning: b.csv was not read: its protocol is unknown" in capsys.readouterr().err
    assert exported(tmp_path / "report", "sticky-results")[0]["a"] == "97.0"


def test_a_tree_is_evaluated_in_parallel_and_reported_on(tmp_path, capsys):
    for seed in (1, 2):
        train(tmp_path / f"seed{seed}", **tiny(seed=seed, steps=128, keep_every=64))
    write_run(tmp_path / "archived", 1, algo="ppo")
    command = ["evaluate", str(tmp_path), "--snapshots", "--episodes=2", "--max-frames=800"]
    capsys.readouterr()
    assert main([*command, "--json", "--jobs=2"]) == 2
    printed = capsys.readouterr()
    archived, *played = json.loads(printed.out)
    assert "archived has no readable checkpoint" in archived["error"] in printed.err
    assert [(each["steps"], len(each["games"])) for each in played] == [(64, 2), (128, 2)] * 2

    saved = (tmp_path / "seed1/evaluations.jsonl").read_text()
    main([*command, "--jobs=1"])
    assert len(capsys.readouterr().out.splitlines()) == 1 + 4
    assert (tmp_path / "seed1/evaluations.jsonl").read_text() == saved

    assert (
        main(["evaluate", str(tmp_path / "seed1"), "--greedy", "--max-frames=100", "--episodes=1"])
        == 0
    )
    studies, remarks = load_studies(tmp_path, scores="evaluation")
    assert [study.conditions for study in studies] == [
        ("cut at 800 frames",),
        ("greedy", "cut at 100 frames"),
    ]
    assert "it has no evaluation" in repr(remarks)
    (tmp_path / "seed1/evaluations.jsonl").write_text(saved)
    assert main(["report", str(tmp_path), "--scores", "evaluation"]) == 0
    rows = exported(tmp_path / "report", "classic-cut-at-800-frames-runs")
    assert [(row["Steps"], float(row["Score"])) for row in rows] == [
        ("128", pytest.approx(each["score"]["value"])) for each in played[1::2]
    ]
