import dataclasses
import shutil

import pytest

from atari_empi import UserError
from atari_empi.reports import score_tables
from atari_empi.reports.agents import name_agents
from atari_empi.reports.aggregate import aggregate
from atari_empi.reports.study import load_studies
from atari_empi.reports.style import Style, read_style
from atari_empi.sweeps.folder import SweepFolder
from tests.reports.records import rows_of, scores, write_run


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
    assert [(row[1], row[-1]) for row in score_tables.every_run(study, "").rows] == [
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


@pytest.mark.parametrize("processes", [1, 2])
def test_no_run_is_dropped_silently(processes, tmp_path, monkeypatch):
    monkeypatch.setattr("atari_empi.reports.sources.own.STEPS_FOR_A_JOB", 1)
    monkeypatch.setattr("atari_empi.runs.hardware.allotted_cpus", lambda: processes)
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


def test_a_step_before_the_first_update_compares_nothing(tmp_path):
    games = write_run(tmp_path / "run", 1).episodes_file
    games.write_text(games.read_text().replace("1024", "500"))
    studies, remarks = load_studies(tmp_path, at_steps=600)
    assert (studies, [remark.state for remark in remarks]) == ([], ["left out"])


def test_linked_runs_count_once_even_without_a_status(tmp_path):
    write_run(tmp_path / "elsewhere", 1).status_file.unlink()
    write_run(tmp_path / "picked" / "own", 2, seed=2)
    (tmp_path / "picked" / "linked").symlink_to(tmp_path / "elsewhere")
    (tmp_path / "picked" / "loop").symlink_to(tmp_path / "picked")
    (study,), remarks = load_studies(tmp_path / "picked")
    assert (scores(*study.comparisons), remarks) == ({"EMPI": [4, 8]}, [])


def said_of_trpo(root):
    (study,), _ = load_studies(root)
    tables = score_tables.final_scores(study, ""), score_tables.summaries(aggregate(study), "")
    rows = [row for table in tables for row in rows_of(table) if row["Agent"] == "TRPO"]
    return repr([row for row in rows if row.get("Game") != "Seaquest"])


@pytest.mark.parametrize(
    "unfinished",
    [
        {"game": "pong", "seed": 3},
        {"game": "qbert", "seed": 1},  # the agent's only run of that game
        {"game": "pong", "algo": "ppo"},  # another agent's only run
        {"game": "seaquest", "algo": "trpo"},  # another game's only run
    ],
)
def test_an_unfinished_run_changes_nothing_about_other_games_or_agents(unfinished, tmp_path):
    for seed in (1, 2):
        write_run(tmp_path / f"a{seed}", seed, seed=seed, game="pong")
        for game in ("pong", "qbert"):
            write_run(tmp_path / f"{game}{seed}", seed, seed=seed, game=game, algo="trpo")
    finished = write_run(tmp_path / "last", 1, game="qbert")
    before = said_of_trpo(tmp_path)
    if unfinished["game"] == "qbert":
        shutil.rmtree(finished.path)
    write_run(tmp_path / "unfinished", 9, iterations=3, state="stopped", **unfinished)
    assert said_of_trpo(tmp_path) == before
    assert "'Steps': 4096" in before


def test_a_copy_with_its_games_one_behind_is_unfinished_and_a_hole_is_damage(tmp_path):
    for seed, (name, lost) in enumerate({"behind": -1, "hole": 150}.items()):
        file = write_run(tmp_path / name, 1, state="running", seed=seed).episodes_file
        lines = file.read_text().splitlines(keepends=True)
        del lines[lost]
        file.write_text("".join(lines))
    (study,), remarks = load_studies(tmp_path)
    assert scores(*study.comparisons) == {"EMPI": [3]}
    assert [remark[:2] for remark in remarks] == [("behind", "unfinished"), ("hole", "damaged")]


def test_seeds_that_ran_different_code_are_pooled_only_on_request(tmp_path):
    for seed, code in enumerate(["old", "old", "new"], 1):
        write_run(tmp_path / f"empi{seed}", seed, seed=seed, code=code)
        write_run(tmp_path / f"ppo{seed}", seed, seed=seed, code="new", algo="ppo")
    (study,), remarks = load_studies(tmp_path)
    assert scores(*study.comparisons) == {
        "EMPI code=new": [12],
        "EMPI code=old": [4, 8],
        "PPO": [4, 8, 12],
    }
    assert ("EMPI", "different code") in [remark[:2] for remark in remarks]
    (study,), remarks = load_studies(tmp_path, style=read_style({"pool-code": True}))
    assert scores(*study.comparisons)["EMPI"] == [4, 8, 12]
    assert [remark.state for remark in remarks] == ["different code"]


def test_a_sweep_that_was_handed_a_fix_stays_one_agent_and_a_stranger_stays_apart(tmp_path):
    sweep = SweepFolder(tmp_path)
    (sweep.code / "2").mkdir(parents=True)
    for seed, codes in enumerate([["old"], ["old", "new"], ["new"]], 1):
        folder = write_run(tmp_path / str(seed), seed, seed=seed)
        launches = [{"source_digest": code} for code in codes]
        folder.write_manifest(folder.manifest()._replace(launches=launches))
        sweep.write_plan({str(seed): {"seed": seed, "steps": 4096}})
    (study,), remarks = load_studies(tmp_path)
    assert scores(*study.comparisons) == {"EMPI": [4, 8, 12]}
    assert [remark.state for remark in remarks] == ["different code"]

    write_run(tmp_path / "by hand", 4, seed=4, code="other")
    assert scores(*load_studies(tmp_path)[0][0].comparisons) == {
        "EMPI code=new+old": [4, 8, 12],
        "EMPI code=other": [16],
    }


def test_plug_ins_follow_the_built_in_agents_and_namesakes_stay_apart(tmp_path):
    write_run(tmp_path / "run", 1, algo="ppo")
    ((run,),) = load_studies(tmp_path)[0][0].comparisons[0].runs.values()
    plug_ins = [
        dataclasses.replace(
            run, algo=algo.split(":")[1], settings={"algo": algo, "trunk": "shared"}
        )
        for algo in ("b:KLPO", "a:KLPO", "a:A2C")
    ]
    labels = [agent.label for agent in name_agents([*plug_ins, run], Style(), []).values()]
    assert labels == ["PPO", "A2C", "KLPO algo=a:KLPO", "KLPO algo=b:KLPO"]


def test_seeds_that_each_start_from_their_own_run_are_one_agent(tmp_path):
    for seed in (1, 2):
        for start in ("1M", "2M"):
            init_from = f"breakout-seed{seed}@{start}"
            write_run(tmp_path / f"{seed}{start}", seed, seed=seed, init_from=init_from)
    assert scores(*load_studies(tmp_path)[0][0].comparisons) == {
        "EMPI init-from=GAME-seedN@1M": [4, 8],
        "EMPI init-from=GAME-seedN@2M": [4, 8],
    }


def test_several_trees_are_one_study_and_names_say_which(tmp_path):
    write_run(tmp_path / "a" / "run", 1)
    write_run(tmp_path / "b" / "run", 2, seed=2)
    (study,), _ = load_studies([tmp_path / "a", tmp_path / "b", tmp_path / "a"])
    assert [run.name for *_, runs in study.groups() for run in runs] == ["a/run", "b/run"]


@pytest.fixture
def ablation(tmp_path):
    for game in ("beam_rider", "pong", "qbert"):
        write_run(tmp_path / f"{game}-a", 1, game=game)
        write_run(tmp_path / f"{game}-b", 2, game=game, empi={"scale": 0.5})
        write_run(tmp_path / f"{game}-c", 3, game=game, algo="ppo")
    return tmp_path


def test_a_style_chooses_names_and_orders_agents_and_games(ablation):
    (ablation / "style.toml").write_text(
        'agents = ["ppo", "Ours"]\ngames = ["Qbert", "beam rider"]\n'
        '[labels]\n"EMPI scale=0.5" = "Ours"\n'
    )
    (study,), remarks = load_studies(ablation, style=read_style(ablation / "style.toml"))
    assert [each.game for each in study.comparisons] == ["qbert", "beam_rider"]
    assert [*scores(study.comparisons[0]).items()] == [("PPO", [12]), ("Ours", [8])]
    assert remarks == []


@pytest.mark.parametrize(
    ("style", "message"),
    [
        ({"agent": ["PPO"]}, "did you mean 'agents'"),
        ({"agents": ["EMPI"]}, "no agent is labelled 'EMPI'; there are 'EMPI scale=0.015'"),
        ({"labels": {"EMPI scale=0.5": "PPO"}}, "two different agents would be labelled 'PPO'"),
        ({"games": ["pongg"]}, "did you mean 'pong'"),
        ({"width": 140}, "width: should be less"),
    ],
)
def test_a_mistaken_style_is_explained(style, message, ablation):
    with pytest.raises(UserError, match=message):
        load_studies(ablation, style=read_style(style))
