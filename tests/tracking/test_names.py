import pytest
import wandb

from atari_empi import UserError
from atari_empi.tracking.settings import WandbSettings, check_names

NAMES = ["ALE/Pong-v5", "a\\b", "#1", "why?", "100%", "a:b", "ü 😀,;'", "x" * 128, "x" * 129]


def refuses(check, errors):
    try:
        check()
    except errors:
        return True
    return False


@pytest.mark.parametrize(
    ("ours", "theirs", "value"),
    [("project", "project", name) for name in NAMES]
    + [("tags", "run_tags", ("a/b", "x" * length)) for length in (0, 64, 65)],
)
def test_we_refuse_the_names_that_wandb_does(ours, theirs, value):
    assert refuses(lambda: check_names(WandbSettings(**{ours: value})), UserError) == refuses(
        lambda: wandb.Settings(**{theirs: value}), (wandb.errors.UsageError, ValueError)
    )


@pytest.mark.parametrize(
    ("variable", "value"),
    [("WANDB_PROJECT", "a/b"), ("WANDB_ENTITY", "lab/paper"), ("WANDB_TAGS", "a,,b")],
)
def test_a_variable_is_checked_unless_wandb_is_disabled(variable, value, monkeypatch):
    monkeypatch.setenv(variable, value)
    check_names(WandbSettings(mode="disabled"))
    with pytest.raises(UserError, match=variable):
        check_names(WandbSettings())
