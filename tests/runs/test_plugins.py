"""The recipes of docs/extending.md, as written, from a folder outside the package."""

import re
import runpy
import shlex
import sys
import types
from pathlib import Path

import matplotlib.pyplot as plt
import pytest
import torch

from atari_empi import RunFolder, UserError, evaluate, load_policy, train
from atari_empi.cli import main
from atari_empi.runs.parsing import make_config
from tests.helpers import as_flags, record_of, run_command, tiny

PAGE = (Path(__file__).parents[2] / "docs" / "extending.md").read_text()
FILES = dict(re.findall(r"```python\n# (\w+\.py)\n(.*?)```", PAGE, re.DOTALL))
COMMANDS = {name: words for words, name in re.findall(r"atari-empi (.* --out runs/(\w+))", PAGE)}

EXTRAS = """
import numpy, torch
from torch import nn
from atari_empi.algorithms.ppo import PPO
from atari_empi.algorithms.trpo import TRPO
from atari_empi.settings import Settings
from atari_empi.training.estimator import Estimator

class Wide(nn.Module):
    class Settings(Settings):
        width: int = 8

    def __init__(self, settings):
        super().__init__()
        self.fixed = nn.Conv2d(4, 2, 8, 8).requires_grad_(False)
        self.unused, self.dense = nn.Linear(1, 1), nn.Linear(200, settings.width)

    def forward(self, frames):
        return self.dense(self.fixed(frames).view(len(frames), -1)).tanh()

class WithQ(PPO):
    def heads(self):
        return {"q": self.network.actions}

    def extra_losses(self, outputs, old, actions, advantages, importance):
        return {"q": (outputs["q"].gather(1, actions[:, None])[:, 0] - advantages).square().mean()}

class Natural(TRPO):
    pass

class Counter(Estimator):
    calls = 0

    def estimate(self, iteration):
        self.calls += 1
        return {"calls": self.calls, "nothing": torch.nan}

    def state_dict(self):
        return {"calls": self.calls}

    def load_state_dict(self, state):
        self.calls = state["calls"]

class Unsavable(Counter):
    calls = numpy.int64(0)

class Clash(Estimator):
    def estimate(self, iteration):
        return {"policy/tv": 0}

class Gamma(Estimator):
    pass

class Apart(PPO):
    default_trunk = "separate"

class Capital(Estimator):
    class Settings(Settings):
        K: int = 3

class Attention(nn.Module):
    def __init__(self):
        super().__init__()
        self.patches = nn.Conv2d(4, 8, 21, 21)
        self.layer = nn.TransformerEncoderLayer(8, 2, 8, dropout=0, batch_first=True)

    def forward(self, frames):
        self.last = self.layer(self.patches(frames).flatten(2).mT)
        return self.last.flatten(1)

built = nn.Flatten()

def spectral():
    layer = nn.utils.parametrizations.spectral_norm(nn.Conv2d(4, 32, 8, 8))
    return nn.Sequential(layer, nn.Flatten())

def batch_norm():
    return nn.Sequential(nn.BatchNorm2d(4), nn.Flatten())

def dropout():
    return nn.Sequential(nn.Flatten(), nn.Dropout())

def maps():
    return nn.Conv2d(4, 4, 3)

def rgb():
    return nn.Conv2d(3, 4, 3)

def sized(width):
    return nn.Flatten()

def same(env):
    return env
"""


@pytest.fixture(autouse=True)
def lab(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    for name, text in (FILES | {"extras.py": EXTRAS}).items():
        (tmp_path / name).write_text(text)
        sys.modules.pop(Path(name).stem, None)


def follow(recipe, *more, **settings):
    words = shlex.split(COMMANDS[recipe])
    assert main(["train", *as_flags(tiny(**settings)), *words[1:], *more]) == 0
    return RunFolder(words[-1])


@pytest.mark.parametrize("precision", ["float32", "bf16"])
@pytest.mark.parametrize("algo", ["empi", "trpo", "ppo"])
def test_the_network_recipe_trains(algo, precision):
    metrics = follow("network", algo=algo, precision=precision, steps=64).last_metrics()
    assert metrics["policy/tv"] > 0


def test_the_saliency_recipe_draws_a_map():
    follow("network", steps=64)
    runpy.run_path("saliency.py")
    assert plt.imread("saliency.png")[..., 0].std() > 0


def test_the_algorithm_recipe_resumes_exactly_under_its_own_settings():
    run = follow("algorithm", "--klpo.minibatch-size", "32", steps=64)
    train(run.path, steps=192)
    klpo = {"beta": 1, "minibatch_size": 32}
    train("unbroken", **tiny(algo="my_algorithm:KLPO", klpo=klpo))
    assert record_of(run.path) == record_of("unbroken")
    with pytest.raises(UserError, match=r"klpo.beta: 1.0 -> 2.0"):
        train(run.path, klpo={"beta": 2})


def test_the_estimate_recipe_logs_at_its_interval_and_changes_nothing(trained):
    rows, _ = record_of(follow("estimate", steps=256).path)
    shares = [row.pop("units/dormant", None) for row in rows]
    assert shares[::2] == [None, None]
    assert all(0 < share < 1 for share in shares[1::2])
    assert rows == record_of(trained.path)[0][:4]


def test_an_estimator_can_join_a_run_and_keeps_its_state():
    train("run", **tiny(steps=64))
    train("run", steps=128, estimators="extras:Counter")
    rows = list(train("run", steps=192).metrics())
    assert [row.get("calls") for row in rows] == [None, 1, 2]
    assert rows[-1]["nothing"] is None


def test_an_added_head_trains_and_the_policy_plays_without_its_algorithm():
    settings = tiny(algo="extras:WithQ", withq={"minibatch_size": 32})
    train("run", **settings | {"steps": 64})
    assert record_of(train("run", steps=192).path) == record_of(train("whole", **settings).path)
    assert RunFolder("run").last_metrics()["loss/q"] > 0
    Path("extras.py").unlink()
    del sys.modules["extras"]
    assert len(evaluate("run", 1, max_frames=100).games) == 1


def test_a_network_with_settings_and_frozen_and_unused_layers_trains_under_a_trpo_subclass():
    natural = {"minibatch_size": 32, "cg_iterations": 2}
    run = train(
        "run",
        **tiny(algo="extras:Natural", natural=natural, network="extras:Wide", wide={"width": 5}),
    )
    assert run.last_metrics()["policy/tv"] > 0
    assert run.manifest().config.trunk == "separate"
    assert load_policy("run").head.in_features == 5


def test_attention_that_keeps_its_activations_trains_under_trpo():
    run = train("run", **tiny(algo="trpo", network="extras:Attention", steps=64))
    assert run.last_metrics()["policy/tv"] > 0


def test_an_algorithm_chooses_its_trunk_and_an_estimators_name_hides_no_setting():
    config = make_config({"algo": "extras:Apart", "estimators": "extras:Gamma"})
    assert (config.trunk, config.defining_settings()["gamma"]) == ("separate", 0.99)


def test_a_script_can_name_its_own_code(monkeypatch):
    monkeypatch.setitem(sys.modules, "__main__", script := types.ModuleType("__main__"))
    script.flat = torch.nn.Flatten
    assert train("run", **tiny(network="__main__:flat", steps=64)).status().state == "finished"


def test_a_run_is_read_without_its_code():
    plugins = {
        "algo": "my_algorithm:KLPO",
        "network": "extras:Wide",
        "estimators": "extras:Counter",
    }
    train("run", **tiny(steps=384, klpo={"minibatch_size": 32}, **plugins))
    for name in ("my_algorithm.py", "extras.py"):
        Path(name).write_text("raise SystemExit('imported')")
    assert "1 finished" in run_command("status", "run").stdout
    assert run_command("report", "run").returncode == 0
    assert "KLPO" in Path("run/report/report.html").read_text()


def test_an_edit_to_a_wrapper_is_reported_and_recorded(caplog):
    train("run", **tiny(steps=64, backend="gymnasium", wrappers="extras:same"))
    Path("extras.py").write_text(EXTRAS + "# edited\n")
    first, second = train("run", steps=128).manifest().launches
    assert "plugins.extras:same: " in caplog.text
    assert first["source_digest"] != second["source_digest"]


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"algo": "emp"}, "did you mean 'empi'"),
        ({"network": "natur"}, "did you mean 'nature'"),
        ({"algo": "nowhere:KLPO"}, "algo: cannot load"),
        ({"algo": "extras:Wide"}, "must subclass"),
        ({"algo": "extras:PPO"}, r"ppo\.\*, which is taken"),
        ({"algo": "my_algorithm:FirstOrderAlgorithm", "rollout_steps": 128}, "define objective"),
        ({"algo": "my_algorithm:KLPO", "klpo.beta": -1}, "klpo.beta: should be greater"),
        ({"algo": "my_algorithm:KLPO", "klpo.bet": 1}, "did you mean 'klpo.beta'"),
        ({"algo": "my_algorithm:KLPO"}, "klpo.minibatch-size"),
        ({"epmi.scale": 1}, "did you mean 'empi.scale'"),
        ({"network": "extras:batch_norm"}, "BatchNorm"),
        ({"network": "extras:spectral"}, "spectral_norm"),
        ({"network": "extras:built"}, "built already"),
        ({"estimators": "extras:Capital"}, "lower-case"),
        ({"network": "extras:dropout"}, "Dropout"),
        ({"network": "extras:maps"}, r"gave \(3, 4, 82, 82\)"),
        ({"network": "extras:rgb"}, "fails on floats"),
        ({"network": "extras:sized"}, "no arguments"),
        ({"estimators": "extras:same"}, "must subclass .*Estimator"),
    ],
    ids=str,
)
def test_a_mistake_is_named_before_anything_is_written(settings, message):
    with pytest.raises(UserError, match=message):
        train("run", **tiny(**settings))
    assert not Path("run").exists()


@pytest.mark.parametrize(
    ("name", "message"), [("Unsavable", "calls is a numpy.int64"), ("Clash", "logged twice")]
)
def test_an_estimator_can_spoil_neither_a_checkpoint_nor_our_keys(name, message):
    with pytest.raises(UserError, match=message):
        train("run", **tiny(estimators=f"extras:{name}"))
    assert not list(RunFolder("run").metrics())
    assert torch.isfinite(
        load_policy(train("run", estimators="").path)(torch.ones(4, 84, 84))
    ).all()
