import dataclasses
import itertools
import os
import random
import signal
import tarfile
from pathlib import Path

import gymnasium
import numpy as np
import pytest
import torch

from atari_empi import RunFolder, train
from atari_empi.advantages import generalized_advantages
from atari_empi.errors import Interrupted
from atari_empi.reports.intervals import t_factor
from atari_empi.runs import assembly
from atari_empi.runs.parsing import make_config
from atari_empi.tabular import MDP, cliff, garnet
from atari_empi.tabular.calibration import occupancy
from atari_empi.tabular.sampling import LookupNetwork, TabularEnv
from atari_empi.training.audit import Audit, GainTraces
from atari_empi.training.estimator import Estimator
from tests.helpers import batch_from, pixel_network, record_of, small_network, steps_of, tiny
from tests.runs.test_resume import PROCESSES

GAMMA = 0.9
MDPS = {
    "continuing": garnet(10, 4, GAMMA),
    "episodic": garnet(10, 4, GAMMA, end_probability=0.1),
    "cliff": cliff(3, 5, GAMMA),
}


@pytest.mark.parametrize("lam", [0.7, 1])
def test_pieces_of_a_stream_add_up_to_the_forward_formula(lam):
    episode_steps = torch.tensor([0, 1, 2, 0, 1, 2, 3, 4, 5, 0, 0, 1]).double()
    whole = batch_from(small_network(), size=12, envs=1, episode_steps=episode_steps)
    old = (whole.log_probs + torch.randn_like(whole.log_probs)).log_softmax(-1)
    ratios = (old - whole.log_probs).exp()[range(12), whole.actions]
    ended = torch.cat([episode_steps[1:] == 0, torch.tensor([True])])
    advantages = generalized_advantages(whole.td_errors, ended, GAMMA, lam)
    expected = z = 0
    for t in range(12):
        z = 1 + (GAMMA * ratios[t - 1] * z if episode_steps[t] else 0)
        expected += z * (1 - ratios[t]) * advantages[t]

    traces, total = GainTraces(1, GAMMA, lam), 0
    for rows in (slice(0, 5), slice(5, 12)):
        columns = {k: v[rows] for k, v in vars(whole).items() if isinstance(v, torch.Tensor)}
        total += traces.gains(dataclasses.replace(whole, **columns), old[rows])
    assert total.item() == pytest.approx(expected.item())


def table_with(mdp, logits):
    table = LookupNetwork(mdp)
    table.heads["policy"].weight.data = logits.T.contiguous()
    return table


def audit_of(mdp, envs, length, **changes):
    fields = {
        "make_env": lambda index, number: TabularEnv(mdp, index),
        "head_starts": lambda: [0] * envs,
        "interval": 1,
        "length": length,
        "batch_size": 1,
        "gamma": GAMMA,
        "seed": 0,
    }
    return Audit(**fields | changes)


def error_in_standard_errors(mdp, critic, **changes):
    """Of the audit of a step away from the greedy policy, which loses return."""
    uniform = mdp.evaluate(mdp.uniform_policy())
    old, new = (table_with(mdp, pull * uniform.greedy_policy) for pull in (1.6, 1.0))
    before, after = mdp.evaluate(old.policy()), mdp.evaluate(new.policy())
    truth = ((after.values - before.values) @ occupancy(after)).item()
    new.set_values(critic(after.values))
    result = audit_of(mdp, 64, 65_536, **changes).before_batch(old, new, steps=1)
    assert result["audit/gain_se"] < -truth / 8
    return abs(result["audit/gain"] - truth) / result["audit/gain_se"]


@pytest.mark.parametrize("critic", [torch.positive, torch.negative], ids=["exact", "wrong"])
@pytest.mark.parametrize("task", MDPS)
def test_the_audit_finds_the_true_gain_whatever_the_critic(task, critic):
    assert error_in_standard_errors(MDPS[task], critic) < t_factor(63)


def test_a_smaller_lambda_would_be_misled_by_a_wrong_critic():
    assert error_in_standard_errors(MDPS["cliff"], torch.negative, lam=0.8) > 4


def test_many_envs_with_few_steps_each_do_not_shrink_the_gain():
    """Four steps in each env, where the horizon is ten."""
    mdp = MDP(np.ones((1, 2, 1)), [[1, -1]], [1], GAMMA)
    old, new = (table_with(mdp, torch.tensor([[pull, 0]]).double()) for pull in (0.2, 0))
    truth = mdp.evaluate(new.policy()).expected_return - mdp.evaluate(old.policy()).expected_return
    result = audit_of(mdp, 1024, 4096).before_batch(old, new, steps=1)
    assert result["audit/gain"] == pytest.approx(truth.item(), rel=0.25)


def test_one_env_gives_no_standard_error():
    table = LookupNetwork(MDPS["cliff"])
    result = audit_of(MDPS["cliff"], 1, 50).before_batch(table, table, steps=1)
    assert result == {"audit/gain": 0, "audit/gain_se": None, "audit/steps": 50}


@pytest.mark.parametrize(
    ("envs", "head_start", "phase"),
    [(100, 0, "before_batch"), (8, 10**6, "_play_head_starts"), (8, 0, "play_piece")],
)
def test_an_endless_audit_obeys_a_stop_in_each_phase(envs, head_start, phase):
    table, looks = LookupNetwork(MDPS["cliff"]), itertools.count()
    endless = audit_of(MDPS["cliff"], envs, 10**12, head_starts=lambda: [head_start] * envs)
    endless.should_stop = lambda: next(looks) == 10
    with pytest.raises(Interrupted) as stop:
        endless.before_batch(table, table, steps=1)
    assert stop.traceback[-2].name == phase


def test_its_own_games_begin_as_old_as_the_training_games():
    config = make_config(tiny(game="pong"))
    envs = assembly.make_envs(config)
    for _ in range(40):
        envs[1].send(0)
        envs[1].receive()
    audit = assembly.make_trainer(config, envs, assembly.place(config))._estimators["audit"]
    own, network = [audit.make_env(index, 1) for index in range(2)], pixel_network(actions=6)
    audit._play_head_starts(own, audit.head_starts(), network, torch.Generator())
    assert [env.game_steps for env in own] == [env.game_steps for env in envs] == [0, 40]
    assert not {seed for env in own for seed in env._seeds} & {s for e in envs for s in e._seeds}


AUDITED = tiny(steps=320, audit_every=100, audit_steps=64)


@pytest.fixture(scope="module")
def audited(tmp_path_factory):
    return train(tmp_path_factory.mktemp("audited"), **AUDITED)


def test_an_audit_is_logged_beside_the_holdout_of_its_update(audited):
    rows = [row for row in audited.metrics() if "audit/gain" in row]
    # The updates that ended at 128 and 256 steps are the first past 100 and 200.
    assert [(row["steps"], row["audit/steps"]) for row in rows] == [(192, 64), (320, 64)]
    assert all(row["audit/gain"] and row["audit/gain_se"] > 0 for row in rows)


@pytest.mark.parametrize("setting", ["audit_every", "audit_steps"])
def test_audits_change_nothing_else_in_the_record(audited, setting, tmp_path):
    metrics, games = record_of(audited.path)
    rest = [{k: v for k, v in row.items() if not k.startswith("audit/")} for row in metrics]
    assert record_of(train(tmp_path, **AUDITED | {setting: 0}).path) == (rest, games)


class GloballyNoisy(gymnasium.RewardWrapper):
    def reset(self, *, seed=None, options=None):
        for set_seed in (random.seed, np.random.seed, torch.manual_seed):
            set_seed(seed or 0)
        return super().reset(seed=seed, options=options)

    def reward(self, reward):
        return (random.random() + np.random.random() + torch.rand(()).item()) / 3


def test_audits_leave_a_wrappers_global_randomness_alone(tmp_path):
    settings = tiny(steps=128, backend="gymnasium", wrappers=f"{__name__}:GloballyNoisy")
    plain = train(tmp_path / "plain", **settings).last_metrics()
    audited = train(tmp_path / "audited", **settings, audit_every=64, audit_steps=64).last_metrics()
    assert "audit/gain" in audited
    assert audited["loss/value"] == plain["loss/value"]


class Looks(Estimator):
    count = 0

    def before_batch(self, previous, network, steps):
        self.count += 1
        return {}

    def state_dict(self):
        return {"count": self.count}


def test_a_stop_in_an_audit_finds_a_plug_in_estimator_as_the_last_record_left_it():
    config = make_config(tiny(audit_every=64, estimators=f"{__name__}:Looks"))
    envs, place = assembly.make_envs(config), assembly.place(config)
    trainer = assembly.make_trainer(config, envs, place, should_stop=lambda: True)
    records = trainer.run(config.steps)
    next(records)
    before = trainer.state_dict()["estimators"]
    with pytest.raises(Interrupted):
        next(records)
    assert trainer.state_dict()["estimators"] == before


def train_until_signalled_in_an_audit(path, number):
    measure = GainTraces.gains

    def signal_and_measure(*arguments):
        os.kill(os.getpid(), number)
        return measure(*arguments)

    GainTraces.gains = signal_and_measure
    train(path, **AUDITED, checkpoint_every=1e-9)


@pytest.mark.parametrize(("number", "state"), [("SIGKILL", "killed"), ("SIGINT", "stopped")])
def test_a_run_cut_off_in_an_audit_resumes_exactly(audited, number, state, tmp_path):
    process = PROCESSES.Process(
        target=train_until_signalled_in_an_audit, args=[tmp_path, signal.Signals[number]]
    )
    process.start()
    process.join()
    assert (RunFolder(tmp_path).status().state, steps_of(tmp_path)) == (state, 128)
    assert record_of(train(tmp_path).path) == record_of(audited.path)


def test_a_run_from_before_audits_keeps_them_off(tmp_path):
    with tarfile.open(Path(__file__).parents[1] / "runs/format-1.tar.xz") as archive:
        archive.extractall(tmp_path, filter="data")
    assert RunFolder(tmp_path / "empi").manifest().config.audit_every == 0
