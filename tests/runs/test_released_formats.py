"""Folders that a release wrote must open for ever, so the archives are never made again.

format-1.tar.xz is from commit c4214f7. Beside each run is what that commit's network answered to
FRAMES. The larger tensors repeat their first five rows, so that they compress.
"""

import json
import tarfile
from pathlib import Path

import pytest
import torch

from atari_empi import RunFolder, report, train
from atari_empi.play.policy import SavedPolicy

FRAMES = (torch.arange(2 * 4 * 84 * 84) ** 2 % 251).byte().view(2, 4, 84, 84)


@pytest.fixture(params=["empi", "trpo"])
def released(request, tmp_path):
    with tarfile.open(Path(__file__).with_name("format-1.tar.xz")) as archive:
        archive.extractall(tmp_path, filter="data")
    return tmp_path / request.param


def test_the_weights_mean_what_they_meant(released):
    expected = json.loads(released.with_suffix(".json").read_text())
    network = SavedPolicy(released).network
    log_probs, values = network(network.trunk.pack(FRAMES))
    torch.testing.assert_close(log_probs, torch.tensor(expected["log_probs"]), atol=1e-4, rtol=0)
    torch.testing.assert_close(values, torch.tensor(expected["values"]), atol=1e-4, rtol=0)


def test_the_run_continues_with_its_record_and_its_games(released, caplog):
    before = list(RunFolder(released).metrics())
    settings = json.loads((released / "config.json").read_text())["settings"]
    after = list(train(released, **settings | {"steps": 768}).metrics())
    assert after[:2] == before
    assert [row["steps"] for row in after] == [256, 512, 768]
    assert "new game" not in caplog.text
    assert not report(released).remarks
