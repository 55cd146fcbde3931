import numpy as np
import pytest
from scipy import stats

from atari_empi.reports.degradation_tables import for_the_gain, holdout_losses
from atari_empi.reports.history import Run
from atari_empi.reports.study import Agent, Comparison, Study
from atari_empi.runs.parsing import make_config

AGENT = Agent("empi", "EMPI")


def run_with(worst_cases, holdout_gains=None, error=1.0, hundreds=(0,), **settings):
    """One step to an iteration, and 100 games at each score in `hundreds`."""
    metrics = {
        "steps": np.arange(1, len(worst_cases) + 1),
        "bound/worst_case_degradation": np.array(worst_cases, float),
        "bound/holdout_gain": np.array([np.nan, *([] if holdout_gains is None else holdout_gains)]),
        "bound/holdout_gain_se": np.full(len(worst_cases), error),
    }
    scores = np.repeat(hundreds, 100)
    return Run("run", make_config(settings), True, metrics, np.ones(len(scores)), scores)


def study_of(*runs, game="breakout"):
    return Study("classic", [AGENT], [Comparison(game, runs[0].steps, {AGENT: list(runs)})])


def holdout_row(run):
    table = holdout_losses(study_of(run))
    return dict(zip(table.header, *table.rows, strict=True))


def test_each_worst_case_meets_the_loss_in_the_next_record():
    row = holdout_row(run_with([1, 10, 4, 99], [-5, -7, 5]))
    assert (row["Updates"], row["Median worst case"]) == (3, 4)
    assert (row["Mean loss"], row["Largest loss"], row["Past the worst case"]) == (4, 7, 1)


def test_updates_worth_nothing_show_the_noise_and_no_more():
    envs = np.random.default_rng(0).normal(size=(20_001, 8))
    row = holdout_row(run_with(np.zeros(len(envs)), envs[1:].mean(1), stats.sem(envs, axis=1)))
    assert row["Mean loss"] == pytest.approx(row["By noise"], rel=0.07)
    assert row["Past the worst case"] / row["Updates"] == pytest.approx(0.025, abs=0.003)


def test_one_update_has_no_holdout_and_one_env_no_verdict():
    assert holdout_losses(study_of(run_with([1]))).rows == []
    assert (
        holdout_row(run_with([1, 1], [-5], np.nan, envs=1, rollout_steps=256))[
            "Past the worst case"
        ]
        is None
    )


def test_each_seeds_costs_are_divided_by_its_score_above_random_play():
    fell = run_with([10, 20, 90], hundreds=[2, 15.7, 11.7])
    rose = run_with([20, 40, 60], hundreds=[2, 21.7], seed=2)
    first, second = for_the_gain(study_of(fell, rose)).rows
    assert first[2:] == pytest.approx((1, 10, 4, 2, 0.4))
    assert second[2:] == pytest.approx((2, 20, 2, 2, 0))


def test_without_a_gain_there_is_no_ratio():
    idle = run_with([1], hundreds=[1])
    assert for_the_gain(study_of(idle)).rows[0][4:] == (None, None, None)
    assert for_the_gain(study_of(idle, game="adventure")).rows == []
