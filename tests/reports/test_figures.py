import dataclasses

import numpy as np
import pytest
from matplotlib.text import Text
from scipy import stats

from atari_empi.envs.games import games_in
from atari_empi.reports import curves, plotting
from atari_empi.reports.agents import Agent
from atari_empi.reports.aggregate import aggregate
from atari_empi.reports.figures import by_game, look
from atari_empi.reports.study import game_title, load_studies
from tests.reports.records import write_run


def study_with(seeds, root, **settings):
    for seed in seeds:
        write_run(root / str(seed), seed, seed=seed, **settings)
    return load_studies(root)[0][0]


def learning(study, wall_clock=False):
    with plotting.style(look.STYLE):
        return by_game.learning_curves(study, look.Look(study.agents, 5.5), 100, None, wall_clock)


def test_running_gains_pair_each_update_with_the_next_records_holdout(tmp_path):
    for seed in (1, 2):
        write_run(tmp_path / str(seed), 1, seed=seed)
    (runs,) = load_studies(tmp_path)[0][0].comparisons[0].runs.values()
    in_sample, held_out = curves.running_gains(runs, 4096)
    assert in_sample.y == pytest.approx([1, 1.5, 2])
    assert held_out.y == pytest.approx([2, 2.5, 3])
    assert held_out.reach == pytest.approx(
        stats.t.ppf(0.975, [14, 28, 42]) * 3 / np.sqrt([2, 4, 6])
    )


def test_few_seeds_are_drawn_and_many_get_a_band_inside_the_axes(tmp_path):
    (few,) = learning(study_with([1, 3], tmp_path / "few"))[0].axes
    assert [line.get_ydata()[-1] for line in few.lines] == [4, 12, 8]
    assert not few.collections
    (many,) = learning(study_with(range(5), tmp_path / "many"))[0].axes
    top = many.collections[0].get_datalim(many.transData).ymax
    assert top == pytest.approx(stats.ttest_1samp([0, 4, 8, 12, 16], 0).confidence_interval().high)
    assert top <= many.get_ylim()[1]


def test_against_time_a_slow_seed_counts_for_what_it_had_reached(tmp_path):
    write_run(tmp_path / "slow", 1, seed=2, logged={"time/elapsed": [120, 240, 360, 480]})
    (axes,) = learning(study_with([1], tmp_path), wall_clock=True)[0].axes
    assert axes.lines[-1].get_xydata()[-1] == pytest.approx([4, (4 + 2) / 2], abs=0.01)


def test_57_games_fill_pages_of_legible_named_panels(tmp_path):
    study = study_with([1], tmp_path)
    games = [dataclasses.replace(study.comparisons[0], game=game) for game in games_in("atari57")]
    pages = learning(dataclasses.replace(study, comparisons=games))
    titles = [axes.get_title().replace("\n", " ") for page in pages for axes in page.axes]
    assert titles == [game_title(each.game) for each in games]
    assert all(page.get_figwidth() == 5.5 and page.get_figheight() < 7 for page in pages)
    assert min(text.get_fontsize() for text in pages[0].findobj(Text)) >= 7


def test_the_iqm_curve_is_the_trimmed_mean_at_each_step(tmp_path):
    study = study_with([1, 2, 4, 30], tmp_path)
    steps, (iqm, low, high) = aggregate(study).iqm_curve(*study.agents)
    assert iqm == pytest.approx((3 * (steps // 1024) - 1.7) / 28.8)
    assert steps[-1] == 4096
    assert ((low < iqm) & (iqm < high)).all()


def test_a_key_that_is_seldom_logged_is_drawn_where_it_was(tmp_path):
    study = study_with([1], tmp_path, logged={"audit/gain": [None, 5, None, 7]})
    steps, seeds = curves.binned(*study.comparisons[0].runs.values(), "audit/gain", 4096)
    assert np.array([steps, *seeds]).tolist() == [[2048, 4096], [5, 7]]


def test_any_twelve_agents_look_different_and_built_in_ones_keep_their_colours():
    algos = ["empi"] * 6 + [f"plug-in {number}" for number in range(5)] + ["ppo"]
    lines = [*look.Look([Agent(a, str(n)) for n, a in enumerate(algos)], 5.5).lines.values()]
    assert len(set(map(repr, lines))) == 12
    assert lines[-1]["color"] == plotting.matplotlib.colors.to_rgb(plotting.GREEN)
