"""The statistics of audits, on simulated ones whose truth is known."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from atari_empi.reports import audit_tables, audits
from atari_empi.reports.agents import Agent
from atari_empi.reports.study import load_studies
from tests.reports.records import rows_of, write_run

ENVS = 8


def audits_of(true_gains, noise, random, game="pong"):
    """Each is the mean of its envs, and some are much noisier than others."""
    sizes = noise * random.lognormal(0, 0.3, (len(true_gains), 1)) * np.sqrt(ENVS)
    envs = true_gains[:, None] + sizes * random.normal(size=(len(true_gains), ENVS))
    errors = envs.std(1, ddof=1) / np.sqrt(ENVS)
    return pd.DataFrame({"gain": envs.mean(1), "error": errors, "freedom": ENVS - 1, "game": game})


def covers(interval, truth):
    return interval.low <= truth <= interval.high


def verdict(updates):
    return audit_tables.verdict(audit_tables.Audited("Pong", Agent("empi", "EMPI"), 1, updates))


@pytest.mark.parametrize(("count", "spread"), [(20, 2.0), (60, 1.0), (200, 0.5)])
def test_the_intervals_hold_the_truth(count, spread):
    random, truth = np.random.default_rng(0), stats.norm(1, spread)
    loss = -truth.expect(ub=0, conditional=True)
    held = []
    for _ in range(200):
        updates = audits_of(random.normal(1, spread, count), 1, random)
        intervals = (audits.mean_gain(updates), audits.spread(updates), *audits.harm(updates))
        held.append([*map(covers, intervals, (1, spread, truth.cdf(0), loss))])
    assert (np.mean(held, 0) >= 0.91).all()


def test_many_audits_give_the_truth_and_not_their_noise():
    random, truth = np.random.default_rng(0), stats.norm(1, 1)
    updates = audits_of(random.normal(1, 1, 20_000), 2, random)
    assert (updates["gain"] < 0).mean() > 0.3
    share, loss = audits.harm(updates)
    assert audits.spread(updates).value == pytest.approx(1, abs=0.1)
    assert 0.1 < share.low < truth.cdf(0) < share.high < 0.2
    assert loss.value == pytest.approx(-truth.expect(ub=0, conditional=True), rel=0.1)
    assert f"normal, {share.value:.0%} (" in verdict(updates)


def test_noise_alone_is_not_taken_for_harm():
    random = np.random.default_rng(0)
    trials = [audits_of(np.zeros(60), 1, random) for _ in range(200)]
    assert np.mean([audits.spread(updates).low > 0 for updates in trials]) <= 0.03
    assert np.mean([audits.worst(updates)[1].high < 0 for updates in trials]) <= 0.05
    clear = audits.clearly_below(pd.concat(trials), 0).mean()
    assert clear == pytest.approx(audits.FALSE_ALARM_RATE, abs=0.005)
    assert "cannot tell" in verdict(trials[0])
    assert "cannot tell" in verdict(audits_of(np.array([-9.0, 9]), 1, random))


def test_games_of_unlike_scale_invent_no_harm_and_each_counts_by_its_audits():
    random = np.random.default_rng(0)

    def games(*laws):
        parts = [
            audits_of(random.normal(mean, spread, count), spread / 2, random, game)
            for game, (mean, spread, count) in enumerate(laws)
        ]
        return pd.concat(parts, ignore_index=True)

    assert audits.harm(games((0.01, 0.002, 90), (1, 0.2, 30))).share.high < 0.01
    share, loss = audits.harm(games((0.01, 0.01, 3000), (0, 1, 1000)))
    truth = 0.75 * stats.norm.cdf(-1) + 0.25 * 0.5
    assert covers(share, truth)
    assert share.value == pytest.approx(truth, abs=0.02)
    assert loss.value == pytest.approx(0.25 * stats.norm.pdf(0) / truth, rel=0.1)


@pytest.mark.parametrize(
    "gains",
    [
        np.random.default_rng(0).lognormal(0, 1.2, 200),
        np.where(np.arange(200) % 50, 1.0, -30.0),
        np.where(np.arange(200) % 10, -1.0, 30.0),
    ],
    ids=["skewed", "rare disasters", "rare leaps"],
)
def test_gains_that_are_far_from_normal_get_limits_that_hold(gains):
    updates = audits_of(gains, 0.02, np.random.default_rng(1))
    share, _ = audits.harm(updates)
    assert np.isnan(share.value)
    assert covers(share, np.mean(gains < 0))
    assert share.high - share.low < 0.2
    assert "far from normal" in verdict(updates)


def test_a_few_clear_losses_are_enough_to_show_harm():
    updates = audits_of(np.full(4, -3.0), 0.1, np.random.default_rng(0))
    assert "38% to 100%" in verdict(updates)


def test_a_rung_fails_as_often_as_it_truly_does():
    random = np.random.default_rng(0)
    gains = np.where(np.arange(4000) % 10, 0.0, -30.0)
    updates = audits_of(gains, 1, random).assign(loose=100.0, wrong=10.0, exact=-gains)
    assert audits.held(updates, "loose").within_noise.value == 1
    expected = stats.binomtest(3600, 4000).proportion_ci()
    assert audits.held(updates, "wrong").within_noise == pytest.approx((0.9, *expected))
    exact = audits.held(updates, "exact")
    assert (exact.at_face_value, exact.within_noise.value) == pytest.approx((0.5, 0.975), abs=0.02)
    assert audits.worst(updates)[1].high < 0


def test_an_audit_meets_the_rungs_of_the_update_that_it_describes(tmp_path):
    logged = {
        "bound/hellinger_worst_case": [1, 2, 3, 4],
        "bound/degradation_95": [None, 10, 20, 30],
        "audit/gain": [None, None, -2.5, None],
        "audit/gain_se": [None, None, 0.1, None],
    }
    write_run(tmp_path / "audited", 1, logged=logged)
    write_run(tmp_path / "from the last release", 1, algo="trpo")
    by_agent, _ = audit_tables.audited(*load_studies(tmp_path)[0])
    (worst,) = rows_of(audit_tables.worst(by_agent))
    assert (worst["At step"], worst["Gain"], worst["Run"]) == (2048, -2.5, "audited")
    assert worst["95% high"] == pytest.approx(-2.5 + 0.1 * stats.t.ppf(0.975, 7))
    assert [(row["Median"], row["Held %"]) for row in rows_of(audit_tables.held(by_agent))] == [
        (20, 100),
        (2, 0),
        (pytest.approx(0.02), 0),
    ]
