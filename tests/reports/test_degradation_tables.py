import numpy as np
import pandas as pd
import pytest
from scipy import stats

from atari_empi.reports.agents import Agent
from atari_empi.reports.degradation_tables import holdout_losses
from atari_empi.reports.history import Run
from atari_empi.reports.study import Comparison, Study
from atari_empi.runs.parsing import make_config

AGENT = Agent("empi", "EMPI")


def run_with(worst_cases, holdout_gains=(), error=1.0, **settings):
    """One step to an iteration."""
    metrics = {
        "steps": np.arange(1, len(worst_cases) + 1),
        "bound/worst_case_degradation": worst_cases,
        "bound/holdout_gain": [np.nan, *holdout_gains],
        "bound/holdout_gain_se": error,
    }
    frames = pd.DataFrame(metrics), pd.DataFrame()
    about = ("run", "EMPI", "breakout", "classic", 1, len(worst_cases))
    return Run(*about, *frames, config=make_config(settings))


def study_of(run):
    return Study("classic", [AGENT], [Comparison("breakout", run.steps, {AGENT: [run]})])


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
