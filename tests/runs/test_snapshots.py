import shutil

import pytest
import torch

from atari_empi import RunFolder, UserError, load_policy, train
from atari_empi.runs import restart
from atari_empi.runs.weights import load_weights
from tests.helpers import sprite_frames, tiny

MEASURED = {"center_frames": True, "frame_gain": "auto"}


@pytest.fixture(scope="module")
def parent(tmp_path_factory):
    folder = tmp_path_factory.mktemp("kept") / "me@lab"
    return train(folder, **tiny(game="pong", steps=320, keep_every=100, **MEASURED))


def answers(run):
    torch.manual_seed(0)
    return load_policy(run)(sprite_frames(2))


def test_a_snapshot_is_the_network_that_a_run_of_that_length_ends_with(parent, tmp_path):
    assert parent.snapshots() == [128, 256, 320]
    short = train(tmp_path, **tiny(game="pong", steps=200, **MEASURED))
    assert answers(f"{parent.path}@0.2k").equal(answers(short.path))
    assert not answers(parent.path).equal(answers(short.path))
    with pytest.raises(UserError, match="step 192; the nearest are: 0, 128, 256, 320"):
        load_policy(f"{parent.path}@192")
    with pytest.raises(UserError, match="after the @"):
        load_policy(f"{parent.path}@last")


def test_the_policy_takes_one_stack_or_many_as_bytes_or_floats(parent):
    policy, frames = load_policy(parent.path), sprite_frames(2)
    many = policy(frames)
    torch.testing.assert_close(many.exp().sum(1), torch.ones(2))
    torch.testing.assert_close(policy(frames[1].numpy()), many[1])
    assert policy(frames.double()).equal(many)
    with pytest.raises(UserError, match=r"got \(84, 84, 4\)"):
        policy(frames[0].permute(1, 2, 0))


def test_a_new_run_starts_from_a_snapshot_under_another_algorithm(parent, tmp_path):
    settings = tiny(algo="trpo", steps=64, init_from=f"{parent.path}@128")
    del settings["network"], settings["center_frames"]
    child = train(tmp_path, **settings)
    assert answers(f"{tmp_path}@0").equal(answers(f"{parent.path}@128"))
    first, theirs = (
        load_weights(f"{tmp_path}@0").network,
        load_weights(f"{parent.path}@128").network,
    )
    assert first["value_trunk.layers.0.weight"].equal(theirs["trunk.layers.0.weight"])
    assert first["value_trunk.frames.mix"].equal(torch.eye(4) * 4 / 255)  # Pong is faint
    assert first["heads.value.weight"].equal(theirs["heads.value.weight"])
    config, wandb_id, (launch,) = child.manifest()
    assert (config.game, config.network) == ("pong", "small")
    origin = {"run": str(parent.path), "steps": 128, "wandb_id": parent.manifest().wandb_id}
    assert launch["parent"] == origin
    assert wandb_id != origin["wandb_id"]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"game": "ALE/Pong-v5"}, "protocol"),
        ({"network": "nature"}, "network: small -> nature"),
        ({"game": "breakout"}, "number of actions"),
    ],
)
def test_a_parent_that_does_not_fit_is_refused(parent, tmp_path, change, message):
    with pytest.raises(UserError, match=message):
        train(tmp_path / "run", **tiny(**MEASURED, init_from=parent.path, **change))
    assert not (tmp_path / "run").exists()


def test_a_child_continues_after_its_parent_has_gone(parent, tmp_path):
    moved = shutil.copytree(parent.path, tmp_path / "parent")
    settings = tiny(steps=64, init_from=moved, **MEASURED)
    child = train(tmp_path / "child", **settings)
    shutil.rmtree(moved)
    config = restart.config_for(child, settings, inherit=False)
    assert config.used_settings() == child.manifest().config.used_settings()


def test_snapshots_of_an_abandoned_stretch_are_kept_and_name_nothing(parent, tmp_path):
    run = RunFolder(shutil.copytree(parent.path, tmp_path / "run"))
    run.checkpoint_file.unlink()
    train(run.path, steps=128)
    assert run.snapshots() == [128]
    assert len(list(run.path.glob("snapshots/*.abandoned.pt"))) == 3


def test_the_first_launch_notes_the_gain_that_was_measured(parent):
    assert parent.manifest().launches[0]["frame_gain"] == 4  # Pong is faint enough for the limit


def test_a_run_and_its_child_keep_a_gain_that_is_no_longer_the_default(tmp_path):
    settings = tiny(center_frames=True, steps=64)
    old = train(tmp_path / "old", **settings, frame_gain=1)
    assert train(old.path, **settings | {"steps": 128}).manifest().config.frame_gain == 1
    child = train(tmp_path / "child", **settings, init_from=old.path)
    assert answers(f"{child.path}@0").equal(answers(old.path))
