"""Which settings a run gets in a folder: those given, and the rest from the run or its parent."""

from collections.abc import Mapping
from typing import Any

from atari_empi.envs.games import check_protocol_is_chosen
from atari_empi.errors import UserError
from atari_empi.runs import plugins
from atari_empi.runs.config import ARCHITECTURE, Config, flatten
from atari_empi.runs.folder import RunFolder, locate
from atari_empi.runs.parsing import dotted_settings, make_config, spelled
from atari_empi.runs.provenance import differences
from atari_empi.tracking.settings import check_names


def config_for(folder: RunFolder, settings: Mapping[str, Any], inherit: bool = True) -> Config:
    """Validate `settings`, and refuse them unless they describe the run that `folder` holds.

    What is not given comes from that run or, without `inherit`, from the defaults.
    """
    given = dotted_settings(settings)
    if not folder.exists():
        config = new_config(given)
        folder.require_vacant()
        check_names(config.wandb)
        return config

    stored = folder.manifest().config
    # The schedule is fixed at the first start, so that more steps extend the same run.
    kept = {"anneal_steps": stored.anneal_steps}
    if inherit:
        kept = flatten(stored.used_settings())
    elif stored.init_from:  # whose folder may have moved since
        kept |= _architecture(stored) | _surroundings(stored)
    if stored.wandb.mode == "online":  # consent to upload is asked of each start
        kept.pop("wandb.mode", None)
    try:
        config = make_config(given, inherited=kept)
    except UserError as error:
        raise UserError(f"cannot continue {folder.path}: {error}") from error
    require_same_run(stored, config, f"{folder.path} holds a run")
    if config.wandb != stored.wandb:
        check_names(config.wandb)
    return config


def new_config(settings: Mapping[str, Any]) -> Config:
    """The settings of a new run, which takes its network and game from any `init-from`."""
    given = dotted_settings(settings)
    if given.get("init_from") in (None, "None"):
        return make_config(given)
    parent = locate(str(given["init_from"]))[0].manifest().config
    fixed = _architecture(parent)
    config = make_config(given, inherited=_surroundings(parent) | fixed)
    if "game" in given:  # the parent's protocol is no choice of this user's
        check_protocol_is_chosen(given["game"], given.get("protocol"))
    if changes := listed_changes(fixed, flatten(config.used_settings())):
        raise UserError(f"init-from: its network has other settings (stored -> given):{changes}")
    return config


def _architecture(config: Config) -> dict[str, Any]:
    group, settings = f"{plugins.group_name(config.network)}.", flatten(config.used_settings())
    return {k: v for k, v in settings.items() if k in ARCHITECTURE or k.startswith(group)}


def _surroundings(config: Config) -> dict[str, Any]:
    """What a child run keeps unless it is told otherwise. A critic keeps a trunk of its own."""
    names = ["game", "protocol", "backend", "wrappers"] + ["trunk"] * (config.trunk == "separate")
    return {name: getattr(config, name) for name in names}


def require_same_run(stored: Config, given: Config, subject: str) -> None:
    if changes := listed_changes(stored.defining_settings(), given.defining_settings()):
        raise UserError(
            f"{subject} with other settings (stored -> given):{changes}"
            "\nGive the stored settings to continue it, or choose another folder."
        )


def listed_changes(*pair: Mapping[str, Any]) -> str:
    """An indented line for each dotted setting that differs between the two; empty if none."""
    before, after = ({spelled(name): each[name] for name in each} for each in pair)
    return "".join(f"\n  {change}" for change in differences(before, after))
