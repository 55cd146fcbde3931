import pytest
import torch

from atari_empi import UserError, load_policy, train
from atari_empi.runs.weights import load_weights
from tests.helpers import sprite_frames, tiny


@pytest.fixture(scope="module")
def parent(tmp_path_factory):
    folder = tmp_path_factory.mktemp("kept") / "me@lab"
    return train(folder, **tiny(game="pong", steps=320, keep_every=100, center_frames=True))


def answers(run):
    torch.manual_seed(0)
    return load_policy(run)(sprite_frames(2))


def test_a_snapshot_is_the_network_that_a_run_of_that_length_ends_with(parent, tmp_path):
    assert parent.snapshots() == [128, 256, 320]
    short = train(tmp_path, **tiny(game="pong", steps=200, center_frames=True))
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
    assert first["heads.value.weight"].equal(theirs["heads.value.weight"])
    config, wandb_id, (launch,) = child.manifest()
    assert (config.game, config.network) == ("pong", "small")
    origin = {"run": str(parent.path), "steps": 128, "wandb_id": parent.manifest().wandb_id}
    assert launch["parent"] == origin
    assert wandb_id != origin["wandb_id"]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"network": "nature"}, "network: small -> nature"),
        ({"game": "breakout"}, "number of actions"),
    ],
)
def test_a_parent_that_does_not_fit_is_refused(parent, tmp_path, change, message):
    with pytest.raises(UserError, match=message):
        train(tmp_path / "run", **tiny(center_frames=True, init_from=str(parent.path), **change))
    assert not (tmp_path / "run").exists()
