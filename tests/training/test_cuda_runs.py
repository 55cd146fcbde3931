"""Whole runs on a GPU, with real ALE."""

import shutil

import pytest

from atari_empi import evaluate, train
from atari_empi.algorithms import ALGORITHMS
from atari_empi.runs.config import NETWORKS
from tests.helpers import record_of, tiny

pytestmark = pytest.mark.cuda


def on_gpu(**changes):
    """Long enough that every graph is captured, and then replayed."""
    return tiny(**{"device": "cuda", "steps": 384, "center_frames": True, **changes})


@pytest.mark.parametrize(
    "changes",
    [
        *({"algo": algo} for algo in ALGORITHMS),
        {"empi.reuse": 2, "empi.epochs": 2, "motion_gain": 8},
        *({"network": name} for name in NETWORKS if name != "small"),
    ],
    ids=str,
)
def test_a_resumed_run_repeats_an_unbroken_one(tmp_path, changes):
    train(tmp_path / "whole", **on_gpu(**changes))
    train(tmp_path / "halves", **on_gpu(**changes, steps=192))
    train(tmp_path / "halves", steps=384)
    assert record_of(tmp_path / "halves") == record_of(tmp_path / "whole")


@pytest.mark.parametrize("algo", ALGORITHMS)
def test_graphs_change_nothing_but_rounding(tmp_path, algo):
    # So short a schedule shows a learning rate that a graph has frozen.
    settings = on_gpu(algo=algo, precision="float32", anneal_steps=384)
    plain, graphed = (
        train(tmp_path / str(graphs), **settings, cuda_graphs=graphs) for graphs in (False, True)
    )
    for expected, actual in zip(plain.metrics(), graphed.metrics(), strict=True):
        for key in ("loss/value", "policy/tv", "optimizer/grad_norm"):
            assert actual[key] == pytest.approx(expected[key], rel=0.01)


def test_an_audit_leaves_training_as_it_was(tmp_path):
    plain = train(tmp_path / "plain", **on_gpu(gamma=0.9))
    audited = train(tmp_path / "audited", **on_gpu(gamma=0.9, audit_every=128, audit_steps=64))
    assert sum("audit/gain" in row for row in audited.metrics()) == 2
    assert [row["policy/tv"] for row in audited.metrics()] == [
        row["policy/tv"] for row in plain.metrics()
    ]


def test_a_policy_plays_alike_on_either_device(tmp_path):
    # A copy, since a run's games are saved and never played twice.
    shutil.copytree(train(tmp_path / "cuda", **on_gpu()).path, tmp_path / "cpu")
    cpu, gpu = (evaluate(tmp_path / each, episodes=2, device=each) for each in ("cpu", "cuda"))
    assert cpu.games == gpu.games
