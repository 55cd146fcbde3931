"""What the audits say of the true gains of updates, once their own noise is allowed for.

Each function takes the frame that `audited_updates` returns.
"""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import stats

from atari_empi.reports.history import Run
from atari_empi.reports.intervals import Interval, mean_interval, share_interval, t_factor

HEADLINE = "bound/degradation_95"
HELLINGER = "bound/hellinger_worst_case"
PAPER = "bound/worst_case_degradation"
RUNGS = {HEADLINE: "95% figure", HELLINGER: "Hellinger worst case", PAPER: "Paper's worst case"}

FALSE_ALARM_RATE = 0.025
FEWEST_FOR_A_SPREAD = 10
_UNKNOWN = Interval(np.nan)


def audited_updates(runs: Iterable[tuple[Run, int]]) -> pd.DataFrame:
    """One row for each audit in these runs up to their steps, with that update's rungs."""
    frames = []
    for run, steps in runs:
        # An audit and the 95% figure are logged one row after the update that they describe.
        later = np.flatnonzero(np.isfinite(run.until("audit/gain", steps)[1:])) + 1
        rows = dict.fromkeys(("steps", HELLINGER, PAPER), later - 1)
        rows |= dict.fromkeys(("audit/gain", "audit/gain_se", HEADLINE), later)
        columns = {key: run.until(key, steps)[at].astype(float) for key, at in rows.items()}
        about = {"run": run.name, "game": run.game, "freedom": run.own_config.envs - 1}
        frames.append(pd.DataFrame(columns | about))
    names = {"audit/gain": "gain", "audit/gain_se": "error"}
    return pd.concat(frames, ignore_index=True).rename(columns=names)


def mean_gain(audits: pd.DataFrame) -> Interval:
    return mean_interval(audits["gain"])


def spread(audits: pd.DataFrame) -> Interval:
    """The standard deviation of the true gains: that of the audits, less their noise."""
    gains, noise = audits["gain"].to_numpy(), audits["error"].to_numpy() ** 2
    count = len(gains)
    if count < FEWEST_FOR_A_SPREAD or np.isnan(noise).any():
        return _UNKNOWN
    squares = (gains - gains.mean()) ** 2 * count / (count - 1)
    total = squares.mean()
    # The variance's relative error. Few audits understate their own tails, so it is never taken
    # to be less than for normal data. It is skewed, so the interval is made for its logarithm.
    error = max(stats.sem(squares - noise) / (total or 1), np.sqrt(2 / (count - 1)))
    variances = total * np.exp(np.array([0, -1, 1]) * t_factor(count - 1) * error) - noise.mean()
    return Interval(*np.sqrt(variances.clip(min=0)))


class Harm(NamedTuple):
    """A value is NaN where the data cannot tell it."""

    share: Interval
    mean_loss: Interval
    """Of a harmful update."""


def by_game(audits: pd.DataFrame) -> list[pd.DataFrame]:
    return [each for _, each in audits.groupby("game")]


def harm(audits: pd.DataFrame) -> Harm:
    """If each game's true gains are normal; or, where the audits refute that, limits alone.

    Games differ so much in scale that one normal law for them all would invent losses.
    """
    games = by_game(audits)
    shares, losses = np.array([*map(_harm_if_normal, games)]).swapaxes(0, 1)
    weights = np.array([*map(len, games)]) / len(audits)
    share, (least, most) = Interval(*weights @ shares), _harm_under_any_law(audits)
    if np.fmax(share.value, share.low) > most or np.fmin(share.value, share.high) < least:
        return Harm(Interval(np.nan, least, most), _UNKNOWN)
    harmful = weights * shares[:, 0].clip(min=np.finfo(float).tiny)
    loss = np.average(losses[:, 0], weights=harmful)
    return Harm(
        Interval(share.value, max(share.low, least), min(share.high, most)),
        Interval(loss, losses[:, 1].min(), losses[:, 2].max()),
    )


def _harm_if_normal(audits: pd.DataFrame) -> Harm:
    """Each interval spans what those of the mean and the spread allow."""
    deviation = spread(audits)
    if not deviation.high > 0:
        return Harm(Interval(np.nan, 0, 1), _UNKNOWN)
    means, deviations = np.meshgrid(mean_gain(audits), np.maximum(deviation, 1e-3 * deviation.high))
    z = means / deviations
    share = stats.norm.cdf(-z)
    loss = deviations * np.exp(stats.norm.logpdf(z) - stats.norm.logcdf(-z)) - means
    loss[np.equal(deviation, 0)] = (-means[0]).clip(min=0)
    told = deviation.low > 0
    return Harm(*(Interval(x[0, 0] if told else np.nan, x.min(), x.max()) for x in (share, loss)))


def _harm_under_any_law(audits: pd.DataFrame) -> tuple[float, float]:
    """Limits to the harmful share.

    A harmless update seldom shows a clear loss. A harmful one's audit is negative half the time
    or more.
    """
    clear = share_interval(clearly_below(audits, 0).sum(), len(audits))
    negative = share_interval((audits["gain"] < 0).sum(), len(audits))
    least = (clear.low - FALSE_ALARM_RATE) / (1 - FALSE_ALARM_RATE)
    return max(0.0, least), min(1.0, 2 * negative.high)


def clearly_below(audits: pd.DataFrame, level: float | pd.Series) -> pd.Series:
    """Whether each audit's whole 95% interval lies below `level`."""
    return audits["gain"] + t_factor(audits["freedom"]) * audits["error"] < level


def worst(audits: pd.DataFrame) -> tuple[pd.Series, Interval]:
    """The lowest audit. Its interval is widened for having been picked out of them all."""
    lowest = audits.loc[audits["gain"].idxmin()]
    reach = lowest["error"] * stats.t.isf(FALSE_ALARM_RATE / len(audits), lowest["freedom"])
    return lowest, Interval(lowest["gain"], lowest["gain"] - reach, lowest["gain"] + reach)


class Held(NamedTuple):
    audits: int
    failed: int
    at_face_value: float
    """The share of audits that lost no more than the rung."""
    within_noise: Interval
    """The share that did not clearly lose more."""


def held(audits: pd.DataFrame, rung: str) -> Held:
    judged = audits.dropna(subset=[rung, "error"])
    if judged.empty:
        return Held(0, 0, np.nan, _UNKNOWN)
    count, failed = len(judged), int(clearly_below(judged, -judged[rung]).sum())
    at_face_value = float((judged["gain"] >= -judged[rung]).mean())
    return Held(count, failed, at_face_value, share_interval(count - failed, count))
