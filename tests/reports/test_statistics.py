import itertools

import numpy as np
import pytest
from scipy import stats

from atari_empi.reports import falls, statistics
from atari_empi.reports.aggregate import aggregate
from atari_empi.reports.intervals import mean_interval
from atari_empi.reports.published import has_human_score, human_normalised, published_scores
from atari_empi.reports.study import load_studies
from tests.reports.records import write_run


@pytest.mark.parametrize("shape", [(1, 1), (1, 3), (5, 3), (7, 5), (57, 3)])
def test_iqm_is_the_trimmed_mean(shape):
    scores = np.random.default_rng(0).lognormal(size=shape)
    assert statistics.interquartile_mean(list(scores), seeds=shape[1]) == pytest.approx(
        stats.trim_mean(scores.ravel(), 0.25)
    )


def test_agents_that_score_alike_have_one_iqm_whichever_seeds_they_lack(tmp_path):
    levels = {"breakout": 0, "pong": 1, "qbert": 10_000}
    for agent, counts in enumerate([(3, 3, 3), (3, 2, 2), (1, 1, 1)]):
        for (game, level), count in zip(levels.items(), counts, strict=True):
            for seed in range(count):
                own = {"game": game, "seed": seed, "steps": 1024, "gamma": agent / 10}
                write_run(tmp_path / f"{agent}{game}{seed}", level, iterations=1, **own)
    iqms = aggregate(*load_studies(tmp_path)[0]).summaries["IQM"].values()
    whole = stats.trim_mean(np.repeat([*map(human_normalised, levels, levels.values())], 3), 0.25)
    assert [iqm.value for iqm in iqms] == pytest.approx([whole] * 3)


def test_games_weigh_the_same_however_many_seeds_they_have():
    scores = [np.zeros(6), np.ones(2)]
    assert statistics.mean(scores) == statistics.median(scores) == 0.5
    assert statistics.interquartile_mean(scores, seeds=6) == pytest.approx(0.5)
    assert statistics.profile(scores, np.array([-1, 0, 1])).tolist() == [1, 0.5, 0]


def test_the_median_is_over_games_of_means_over_seeds():
    assert statistics.median([np.array([0, 0, 9]), np.array([1, 1, 1]), np.array([5, 5, 5])]) == 3


def test_probability_of_improvement_is_mann_whitneys():
    random = np.random.default_rng(0)
    first, second = random.integers(4, size=(6, 5)), random.integers(4, size=(6, 3))
    expected = stats.mannwhitneyu(first, second, axis=1).statistic.mean() / 15
    assert statistics.probability_of_improvement(list(first), list(second)) == pytest.approx(
        expected
    )


def test_the_bootstrap_matches_every_possible_stratified_resample():
    games = [np.array([0.0, 1, 3, 4]), np.array([100.0, 102, 107, 108])]
    means = [[np.mean(pick) for pick in itertools.product(game, repeat=4)] for game in games]
    exact = np.percentile(np.add.outer(*means) / 2, (2.5, 97.5))
    value, *ends = statistics.bootstrap(statistics.mean, games)
    assert value == pytest.approx(53.125)
    assert ends == pytest.approx(exact, abs=0.15)


def test_one_seed_gives_no_interval():
    assert np.isnan(statistics.bootstrap(statistics.mean, [np.ones(1), np.arange(3)])[1:]).all()
    assert np.isnan(mean_interval([4.0])[1:]).all()
    assert mean_interval([1, 2, 6])[1:] == pytest.approx(
        stats.ttest_1samp([1, 2, 6], 0).confidence_interval()
    )


def test_noise_alone_falls_at_the_stated_rate_and_real_falls_are_found():
    scores = np.random.default_rng(0).normal(size=25 * 4000)
    found, blocks = falls.falls(scores), scores.reshape(-1, 25)
    welch = stats.ttest_ind(blocks[:-1], blocks[1:], axis=1, equal_var=False, alternative="greater")
    assert len(found.sizes) == (welch.pvalue < 0.025).sum()
    assert len(found.sizes) / found.comparisons == pytest.approx(0.025, abs=0.008)
    assert falls.falls(np.repeat([5.0, 5, 9, 2], 25)).sizes.tolist() == [7]


def test_the_drawdown_is_from_the_best_so_far():
    assert falls.largest_drawdown(np.repeat([0.0, 10, 7, 4, 20, 18], 100)) == 6
    assert np.isnan(falls.largest_drawdown(np.ones(99)))


def test_published_figures_follow_the_protocol_and_the_budget():
    assert human_normalised("breakout", np.array([1.7, 30.5])).tolist() == [0, 1]
    assert not has_human_score("adventure")
    near = [row for row in published_scores("classic", "qbert") if row.is_near(500_736)]
    assert {row.steps for row in near} == {500_000}
    assert {row.source for row in published_scores("sticky", "qbert")} == {"Open RL Benchmark"}
