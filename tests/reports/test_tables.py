import re
import shutil
import subprocess

import pytest

from atari_empi.envs.games import games_in
from atari_empi.reports import latex, score_tables
from atari_empi.reports.study import game_title, load_studies
from atari_empi.reports.table import Score, Table
from tests.reports.records import rows_of, write_run


def test_text_stays_text_in_markdown_and_latex():
    table = Table(["95%", "n"], [["a|b <i>\n[c]_\\$", -1234.5], ["x", float("nan")]])
    assert table.markdown().splitlines()[2:] == [r"| a\|b \<i\> \[c\]\_\\\$ | -1,234 |", "| x |  |"]
    floats = latex.table_floats(table, "name", 5.5)
    assert r"95\% & n \\" in floats
    assert (
        r"a\textbar{}b \textless{}i\textgreater{} {[}c]\_\textbackslash{}\$ & $-$1,234 \\" in floats
    )


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="there is no LaTeX")
@pytest.mark.parametrize("width", [3.25, 5.5])
def test_a_wide_and_long_table_is_split_to_fit_and_loses_nothing(width, tmp_path):
    agents = [f"EMPI WWW network=my_package.networks:WideMultiHeadModel{n}" for n in range(11)]
    rows = [
        [game_title(game), *(Score(-888_888, 88_888, 12.5 * (n == 3), n % 2) for n in range(11))]
        for game in games_in("atari57")
    ]
    floats = latex.table_floats(Table(["Game", *agents], rows, "A caption. " * 25), "name", width)
    assert floats.count("888,888") == 57 * 11
    (tmp_path / "paper.tex").write_text(latex.article([floats], width))
    command = ["pdflatex", "-interaction=nonstopmode", "paper.tex"]
    log = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=True).stdout
    assert not re.search("Overfull|too large", log)


def test_the_best_agent_is_bold_and_the_time_to_a_score_is_the_median_seeds(tmp_path):
    for seed, score in enumerate([1, 2, 4]):
        write_run(tmp_path / f"empi{seed}", score, seed=seed)
        write_run(tmp_path / f"ppo{seed}", score / 2, seed=seed, algo="ppo")
    (study,), _ = load_studies(tmp_path)
    assert "| **9.333 ± 3.53** | 4.667 ± 1.76 |" in score_tables.results(study, "").markdown()
    empi, ppo = rows_of(score_tables.time_to_target(study, {"breakout": 6}))
    assert (empi["Reached"], empi["Steps taken"], empi["Minutes taken"]) == (2, 3072, 3)
    assert (ppo["Reached"], ppo["Steps taken"], ppo["Minutes taken"]) == (1, None, None)
