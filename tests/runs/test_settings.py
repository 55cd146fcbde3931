import os

import psutil
import pytest
import torch

from atari_empi import UserError, train
from atari_empi.runs.assembly import make_envs, place
from atari_empi.runs.parsing import make_config, read_toml
from tests.helpers import tiny


@pytest.mark.parametrize("text", ["10M", "1e7", "10_000_000", "10,000,000", "10 m", "10000k", 1e7])
def test_counts(text):
    assert make_config({"steps": text}).steps == 10_000_000


def test_a_short_run_is_the_beginning_of_a_benchmark_run():
    assert make_config({"steps": "300k"}).anneal_steps == 10_000_000
    assert make_config({"steps": "50M"}).anneal_steps == 50_000_000


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"game": "brekout"}, "game: .*did you mean 'breakout'"),
        ({"gamma": 1}, "gamma: should be less than 1"),
        ({"gamma": "nan"}, "gamma: "),
        ({"steps": "1,5M"}, "steps: expected"),
        ({"steps": 0}, "steps: "),
        ({"seed": True}, "seed: "),
        ({"trpo": {"max_kl": 0.1}}, "trpo.max-kl: algo is empi"),
        ({"gama": 0.9}, "did you mean 'gamma'"),
        ({"scale": 0.1}, "did you mean 'empi.scale'"),
        ({"envs": 1, "rollout_steps": 65, "empi": {"minibatch_size": 64}}, "empi.minibatch-size"),
        ({"envs": 1024, "rollout_steps": "1M"}, "envs × rollout-steps: .* GB"),
        ({"backend": "gymnasium", "wrappers": "no_such:wrapper"}, "wrappers: "),
        pytest.param(
            {"device": "cuda"},
            "device: .*no CUDA",
            marks=pytest.mark.skipif(torch.cuda.is_available(), reason="there is a GPU"),
        ),
    ],
)
def test_a_bad_setting_is_named_before_anything_is_written(tmp_path, settings, message):
    with pytest.raises(UserError, match=message):
        train(tmp_path / "run", **settings)
    assert not (tmp_path / "run").exists()


@pytest.mark.skipif(not hasattr(os, "sched_setaffinity"), reason="there are no affinity masks")
def test_threads_follow_the_affinity_mask():
    cores = os.sched_getaffinity(0)
    os.sched_setaffinity(0, [min(cores)])
    try:
        assert place(make_config(tiny(threads=None))).threads == 1
    finally:
        os.sched_setaffinity(0, cores)


@pytest.mark.skipif(not hasattr(os, "SCHED_BATCH"), reason="there is no such policy")
def test_only_the_emulators_threads_are_patient():
    before, policy = psutil.Process().threads(), os.sched_getscheduler(0)
    if policy != os.SCHED_OTHER:
        pytest.skip("this process has a scheduling policy of its own")
    envs = make_envs(make_config({"envs": 2}))
    started = {t.id for t in psutil.Process().threads()} - {t.id for t in before}
    assert [*map(os.sched_getscheduler, started)].count(os.SCHED_BATCH) == len(envs)
    assert os.sched_getscheduler(0) == policy


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"steps = 10M", "not valid TOML.*quotes"),
        ("seed = 1".encode("utf-16"), "save it as UTF-8"),
        (b"#" * (2**20 + 1), "1 MiB"),
    ],
    ids=["unquoted", "utf-16", "huge"],
)
def test_an_unreadable_file_names_its_fault(tmp_path, content, message):
    (tmp_path / "a.toml").write_bytes(content)
    with pytest.raises(UserError, match=message):
        read_toml(tmp_path / "a.toml")
