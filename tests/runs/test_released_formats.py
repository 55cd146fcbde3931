"""Folders that a release wrote must open for ever, so the archives are never made again.

format-1.tar.xz is from commit c4214f7, format-1-impala.tar.xz from 3a5c531, and format-2.tar.xz
from dc653f0. Beside each run is what that commit's network answered to FRAMES. The larger tensors
repeat their first five rows, so that they compress.
"""

import json
import tarfile
from pathlib import Path

import pytest
import torch

from atari_empi import RunFolder, load_policy, report, train
from atari_empi.play.policy import SavedPolicy
from atari_empi.runs.config import flatten
from atari_empi.runs.migrations import upgrade_settings

FRAMES = (torch.arange(2 * 4 * 84 * 84) ** 2 % 251).byte().view(2, 4, 84, 84)


# What a commit of its format logged for each run's next update. Adam's moments enter it.
NEXT_UPDATE = {
    "empi": {"loss/value": 0.04909822, "policy/tv": 8.14612e-05},
    "trpo": {"loss/value": 0.01623709, "policy/tv": 0.005372967},
    "ppo": {"loss/value": 0.002457689, "policy/tv": 8.86172e-05},
    "reuse": {"loss/value": 0.02875092, "policy/tv": 1.345556e-04},
}
ARCHIVES = {"ppo": "format-1-impala.tar.xz", "reuse": "format-2.tar.xz"}


@pytest.fixture(params=NEXT_UPDATE)
def released(request, tmp_path):
    name = ARCHIVES.get(request.param, "format-1.tar.xz")
    with tarfile.open(Path(__file__).with_name(name)) as archive:
        archive.extractall(tmp_path, filter="data")
    return tmp_path / request.param


def test_the_weights_mean_what_they_meant(released):
    expected = json.loads(released.with_suffix(".json").read_text())
    log_probs, values = SavedPolicy(released).network(FRAMES)
    for actual in (log_probs, load_policy(released)(FRAMES)):
        torch.testing.assert_close(actual, torch.tensor(expected["log_probs"]), atol=1e-4, rtol=0)
    torch.testing.assert_close(values, torch.tensor(expected["values"]), atol=1e-4, rtol=0)


@pytest.mark.parametrize("released", ["reuse"], indirect=True)
def test_a_snapshot_opens(released):
    assert load_policy(f"{released}@128")(FRAMES).equal(load_policy(released)(FRAMES))


def test_the_run_continues_as_that_release_would_have(released, caplog):
    before = list(RunFolder(released).metrics())
    settings = json.loads((released / "config.json").read_text())["settings"]
    *earlier, latest = train(released, steps=settings["steps"] + 1).metrics()
    assert earlier == before
    for key, value in NEXT_UPDATE[released.name].items():
        assert latest[key] == pytest.approx(value, rel=0.01)
    assert "new game" not in caplog.text
    assert all("no game ended" in remark.detail for remark in report(released).remarks)
    now = json.loads((released / "config.json").read_text())
    assert (now["format_version"], now["settings"]["idle_coef"]) == (3, 0)
    assert (
        flatten(settings | {"steps": settings["steps"] + 1}).items()
        <= flatten(now["settings"]).items()
    )


@pytest.mark.parametrize("algo", ["empi", "trpo"])
def test_a_plan_takes_the_defaults_of_its_own_release(algo):
    with tarfile.open(Path(__file__).with_name("format-1.tar.xz")) as archive:
        stored = flatten(json.load(archive.extractfile(f"{algo}/config.json"))["settings"])
    planned = upgrade_settings({"algo": algo}, version=1)
    differing = {name for name in planned.keys() & stored.keys() if planned[name] != stored[name]}
    assert differing <= {"steps", "envs", "network", "precision"}
    assert {name for name in stored if name.startswith(f"{algo}.")} <= planned.keys()
