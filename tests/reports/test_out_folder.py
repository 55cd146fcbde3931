import pytest

from atari_empi import UserError, report
from atari_empi.reports import out_folder
from atari_empi.runs import files
from atari_empi.sweeps.folder import SweepFolder


@pytest.fixture
def runs(tmp_path):
    """A sweep whose report is one table of remarks."""
    (tmp_path / "runs").mkdir()
    SweepFolder(tmp_path / "runs").write_plan({"waiting": {}})
    return tmp_path / "runs"


def write(folder, texts):
    for name, text in texts.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)


def texts_in(folder):
    paths = [path for path in folder.rglob("[!.]*") if path.is_file()]
    return {str(path.relative_to(folder)): path.read_text() for path in paths}


def test_a_papers_own_files_are_left_alone(runs, tmp_path):
    paper = {"contents.txt": "chapters/intro.tex  the introduction", "chapters/intro.tex": "Hi"}
    write(tmp_path / "paper", paper)
    for _ in range(2):
        report(runs, tmp_path / "paper")
    assert paper.items() < texts_in(tmp_path / "paper").items()


@pytest.mark.parametrize("name", ["report.html", "tables/remarks.tex"])
@pytest.mark.parametrize("edited", [False, True])
def test_a_file_in_the_way_stops_the_report_before_it_writes(name, edited, runs, tmp_path):
    if edited:
        report(runs, tmp_path / "paper")
    write(tmp_path / "paper", {name: "mine", "contents.txt": name})
    before = texts_in(tmp_path / "paper")
    with pytest.raises(UserError, match=f"{name} {'has been edited' if edited else 'is yours'}"):
        report(runs, tmp_path / "paper")
    assert texts_in(tmp_path / "paper") == before


def test_the_last_reports_files_go_unless_they_were_edited(tmp_path):
    out_folder.replace_report(tmp_path, {f"tables/{name}": b"old" for name in "abc"})
    write(tmp_path, {"tables/c": "edited"})
    out_folder.replace_report(tmp_path, {"tables/a": b"new"})
    assert texts_in(tmp_path) == {"tables/a": "new", "tables/c": "edited"}


def test_a_report_that_was_interrupted_does_not_block_the_next(tmp_path, monkeypatch):
    def until_b(path, data, real=files.write_atomically):
        if path.name == "b":
            raise KeyboardInterrupt
        real(path, data)

    out_folder.replace_report(tmp_path, {"a": b"1", "b": b"1"})
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(files, "write_atomically", until_b)
        out_folder.replace_report(tmp_path, {"a": b"2", "b": b"2"})
    out_folder.replace_report(tmp_path, {"a": b"3", "b": b"3"})
    assert texts_in(tmp_path) == {"a": "3", "b": "3"}


def test_a_report_of_the_last_release_is_replaced(runs):
    page = '<title>atari-empi: runs</title> <a href="tables/classic-per-gain.csv">CSV</a>'
    listed = "tables/classic-per-gain.csv"
    write(runs / "report", {"report.html": page, "contents.txt": listed, listed: "Game,Agent"})
    assert [remark.state for remark in report(runs).remarks] == ["missing"]
    assert not {"contents.txt", listed} & set(texts_in(runs / "report"))
