import os
import subprocess

from atari_empi.cli import main
from tests.helpers import COMMAND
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
