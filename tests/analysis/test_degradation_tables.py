import numpy as np
import pytest

from atari_empi.analysis.degradation_tables import for_the_gain, holdout_losses
from atari_empi.analysis.records import Run
from atari_empi.analysis.study import Agent, Comparison, Study
from atari_empi.runs.parsing import make_config

AGENT = Agent("empi", "EMPI")


def run_with(worst_cases, holdout_gains=None, hundreds=(0,)):
    """One step to an iteration, and 100 games at each score in `hundreds`."""
    metrics = {
        "steps": np.arange(1, len(worst_cases) + 1),
        "bound/worst_case_degradation": np.array(worst_cases, float),
        "bound/holdout_gain": np.array(holdout_gains or worst_cases, float),
    }
    scores = np.repeat(hundreds, 100)
    return Run("run", make_config({}), True, metrics, np.ones(len(scores)), scores)


def study_of(*runs, game="breakout"):
    return Study("classic", [AGENT], [Comparison(game, runs[0].steps, {AGENT: list(runs)})])


def test_each_worst_case_meets_the_loss_in_the_next_record():
    study = study_of(run_with([1, 10, 4, 99], [np.nan, -2, -7, 5]))
    assert holdout_losses(study).rows == [("breakout", "EMPI", 3, 5, 3, 7, 1)]


def test_a_single_update_has_no_holdout():
    assert holdout_losses(study_of(run_with([1], [np.nan]))).rows == []


def test_costs_are_divided_by_the_mean_score_above_random_play():
    fell = run_with([10, 30], hundreds=[2, 15.7, 9.7])
    rose = run_with([20, 40], hundreds=[2, 13.7])
    (row,) = for_the_gain(study_of(fell, rose)).rows
    assert row[2:] == pytest.approx((11.7 - 1.7, 50 / 10, 3 / 10))


def test_without_a_gain_there_is_no_ratio():
    idle = run_with([1], hundreds=[1])
    assert for_the_gain(study_of(idle)).rows[0][3:] == (None, None)
    assert for_the_gain(study_of(idle, game="adventure")).rows == []
