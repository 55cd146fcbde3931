import os

import psutil
import pytest
import torch

from atari_empi import UserError, train
from atari_empi.algorithms.ppo import PPO
from atari_empi.runs.assembly import make_envs, place
from atari_empi.runs.parsing import make_config
from atari_empi.runs.toml import read_toml
from tests.helpers import tiny


class Mine(PPO):
    pass


@pytest.mark.parametrize("text", ["10M", "1e7", "10_000_000", "10,000,000", "10 m", "10000k", 1e7])
def test_counts(text):
    assert make_config({"steps": text}).steps == 10_000_000


@pytest.mark.parametrize(
    ("settings", "wanted"),
    [
        ({}, True),
        ({"algo": "trpo", "network": "hadamax"}, True),
        ({"cuda_graphs": "false"}, False),
        ({"network": "atari_empi.networks:small"}, False),
        ({"algo": "tests.runs.test_settings:Mine"}, False),
        ({"estimators": "atari_empi.training.estimates:HoldOut"}, False),
        ({"network": "atari_empi.networks:small", "cuda_graphs": True}, True),
    ],
)
def test_graphs_are_the_default_for_built_in_code_only(settings, wanted):
    assert make_config(settings).wants_graphs is wanted


def test_unset_values_and_lists_work_as_wandb_agent_writes_them():
    unset = dict.fromkeys(("empi.scale", "threads", "trunk", "estimators", "init_from"), "None")
    assert make_config(unset) == make_config({})
    assert make_config({"wandb.tags": "['a', 'b,c']"}).wandb.tags == ("a", "b,c")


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
        ({"frame_gain": "auto", "center_frames": False}, "frame-gain: .* needs center-frames"),
        ({"frame_gain": 0}, "^frame-gain: expected auto or a positive number, got 0$"),
        ({"trpo": {"max_kl": 0.1}}, "trpo.max-kl: algo is empi"),
        ({"gama": 0.9}, "did you mean 'gamma'"),
        ({"game": "ALE/Pong-v5"}, "classic.*sticky|sticky.*classic"),
        ({"n_steps": 128}, "did you mean 'rollout-steps'"),
        ({"ppo": {"ent_coef": 0}}, "did you mean 'ppo.entropy-coef'"),
        ({"steps": "9" * 5000}, "steps: expected"),
        ({"seed": "9" * 5000}, "seed: "),
        ({"wandb.tags": "['a'"}, "wandb.tags: expected"),
        ({"wandb.project": "ALE/Pong-v5"}, "wandb.project: W&B takes no"),
        ({"scale": 0.1}, "did you mean 'empi.scale'"),
        ({"envs": 1, "rollout_steps": 65, "empi": {"minibatch_size": 64}}, "empi.minibatch-size"),
        ({"envs": 1024, "rollout_steps": "1M"}, "envs × rollout-steps: .* GB"),
        ({"backend": "gymnasium", "wrappers": "no_such:wrapper"}, "wrappers: "),
        pytest.param(
            {"device": "cuda"},
            "device: a CUDA GPU is needed",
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
        (b"game: pong\nsteps: 5", "YAML"),
        (b"seed = " + b"[" * 2000 + b"]" * 2000, "16 deep"),
        (b"seed = " + b"{a = " * 100 + b"1" + b"}" * 100, "16 deep"),
        (b"seed = " + b"9" * 5000, "64 bits"),
        (b"seed = 0x" + b"f" * 5000, "64 bits"),
        (b"a." * 40_000 + b"a = 1", "16 deep"),
        (b"[" + b'"a b" . ' * 40_000 + b"a]", "16 deep"),
    ],
    ids=lambda value: repr(value[:12]),
)
def test_an_unreadable_file_names_its_fault(tmp_path, content, message):
    (tmp_path / "a.toml").write_bytes(content)
    with pytest.raises(UserError, match=message):
        read_toml(tmp_path / "a.toml")


@pytest.mark.parametrize(
    ("given", "gain"),
    [({}, "auto"), ({"center_frames": False}, 1), ({"frame_gain": 2}, 2)],
)
def test_only_centred_frames_have_their_gain_measured_by_default(given, gain):
    assert make_config(given).frame_gain == gain
