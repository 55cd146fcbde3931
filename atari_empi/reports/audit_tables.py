"""The report's tables of the ladder of degradation figures, and of the audits that test it."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from atari_empi.reports import audits
from atari_empi.reports.agents import Agent
from atari_empi.reports.intervals import Interval
from atari_empi.reports.study import Study, game_title
from atari_empi.reports.table import INTERVAL, Cell, Table, rounded

_UNIT = "In discounted training return."


class Audited(NamedTuple):
    """An agent's audits on one game, or on all."""

    games: str
    agent: Agent
    steps: int
    updates: pd.DataFrame

    @property
    def keys(self) -> tuple[Cell, ...]:
        return self.games, self.agent.label, self.steps


def audited(study: Study) -> tuple[list[Audited], list[Audited]]:
    """By agent, and by game and agent."""
    by_game = [
        Audited(game_title(each.game), agent, each.steps, updates)
        for each, agent, runs in study.logging("audit/gain").groups()
        if len(updates := audits.audited_updates((run, each.steps) for run in runs))
    ]
    by_agent = []
    for agent in study.agents:
        if parts := [part for part in by_game if part.agent == agent]:
            games = f"{len(parts)} games" if parts[1:] else parts[0].games
            updates = pd.concat([part.updates for part in parts], ignore_index=True)
            by_agent.append(Audited(games, agent, max(part.steps for part in parts), updates))
    return by_agent, by_game


def _table(columns: tuple[str, ...], rows: list[tuple[Cell, ...]], caption: str) -> Table:
    return Table(("Game", "Agent", "Steps", *columns), rows, caption, keys=2)


def _named(name: str) -> tuple[str, ...]:
    return name, f"{name} low", f"{name} high"


def _percent(share: Interval) -> Interval:
    return Interval(*(100 * part for part in share))


def ladder(study: Study) -> Table:
    logged = {key: name for key, name in audits.RUNGS.items() if study.logging(key).agents}
    rows: list[tuple[Cell, ...]] = []
    for each, agent, runs in study.groups():
        rungs = {k: np.concatenate([run.until(k, each.steps) for run in runs]) for k in logged}
        rows.append((game_title(each.game), agent.label, each.steps, *pd.DataFrame(rungs).median()))
    caption = f"How much an update could have lost: the median of each estimate. {_UNIT}"
    return _table(tuple(logged.values()), rows, caption)


def gains(groups: list[Audited]) -> Table:
    rows = [
        (*g.keys, len(g.updates), *audits.mean_gain(g.updates), *audits.spread(g.updates))
        for g in groups
    ]
    caption = (
        "The mean audited gain of an update, and the standard deviation of the true gains once the "
        f"audits' own noise is taken out, with 95% intervals. {_UNIT}"
    )
    return _table(("Audits", *_named("Gain"), *_named("Spread")), rows, caption)


def harm(groups: list[Audited]) -> Table:
    rows: list[tuple[Cell, ...]] = []
    for group in groups:
        share, loss = audits.harm(group.updates)
        clear = int(audits.clearly_below(group.updates, 0).sum())
        by_chance = audits.FALSE_ALARM_RATE * len(group.updates)
        rows.append((*group.keys, *_percent(share), *loss, clear, by_chance))
    caption = (
        "The share of updates that did harm and their mean loss, if each game's true gains are "
        "normal, with 95% intervals; blank where the data cannot tell, or refute that. Clear "
        "losses are audits whose whole interval is below zero; harmless updates would show at most "
        "the number under By chance. "
        f"{_UNIT}"
    )
    columns = (*_named("Harmful %"), *_named("Loss"), "Clear losses", "By chance")
    return _table(columns, rows, caption)


def worst(groups: list[Audited]) -> Table:
    rows: list[tuple[Cell, ...]] = []
    for group in groups:
        update, gain = audits.worst(group.updates)
        where = (int(update["steps"]), update["run"])
        rows.append((*group.keys, *gain, update[audits.HEADLINE], *where))
    caption = (
        "The worst audited update. The lowest of many noisy audits is low by chance too, so its "
        f"interval is widened for their number. {_UNIT}"
    )
    return _table(("Gain", *INTERVAL, "Its 95% figure", "At step", "Run"), rows, caption)


def held(groups: list[Audited]) -> Table:
    rows: list[tuple[Cell, ...]] = []
    for group in groups:
        for key, name in audits.RUNGS.items():
            count, failed, at_face_value, within_noise = audits.held(group.updates, key)
            shares = (failed, 100 * at_face_value, *_percent(within_noise))
            if count:
                rows.append((*group.keys, name, count, group.updates[key].median(), *shares))
    caption = (
        "How often each estimate held. It fails when an audit's whole 95% interval shows a larger "
        "loss; at face value, when the audit itself does. A huge figure always holds, so read its "
        "median too."
    )
    columns = ("Estimate", "Audits", "Median", "Failed", "At face value %", "Held %", *INTERVAL)
    return _table(columns, rows, caption)


def verdict(group: Audited) -> str:
    """The tables' answer for one agent, in words."""

    def spoken(interval: Interval) -> str:
        value, low, high = map(rounded, interval)
        return value if np.isnan(interval.low) else f"{value} ({low} to {high})"

    share, loss = audits.harm(group.updates)
    opening = (
        f"{group.agent.label}, over {len(group.updates):,} audit(s) on {group.games}: an update "
        f"gained {spoken(audits.mean_gain(group.updates))} on average."
    )
    limits = f"{share.low:.0%} to {share.high:.0%}"
    if not np.isnan(share.value):
        harmful = f"{share.value:.0%} ({limits}) of updates did harm"
        size = f"losing {spoken(loss)} each on average"
        return f"{opening} If each game's true gains are normal, {harmful}, {size}."
    lowest_spread = np.min([audits.spread(each).low for each in audits.by_game(group.updates)])
    if np.isnan(lowest_spread):
        why = f"It takes {audits.FEWEST_FOR_A_SPREAD} audits with a standard error in each game"
    elif lowest_spread == 0:
        why = "In at least one game the audits vary no more than their own noise explains"
    else:
        why = "The true gains are far from normal"
    only = f"only limits to it: {limits}"
    return f"{opening} {why}, so the data cannot tell the share of harmful updates, {only}."
