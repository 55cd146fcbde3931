"""The figures of `atari-empi verify`."""

from collections.abc import Mapping

import numpy as np
import torch
from matplotlib.figure import Figure
from torch import Tensor

from atari_empi.reports import plotting
from atari_empi.reports.intervals import t_factor
from atari_empi.tabular import claims
from atari_empi.tabular.calibration import ENVS, Calibration
from atari_empi.tabular.cases import Cases
from atari_empi.tabular.catalog import garnet
from atari_empi.tabular.race import METHODS, Race

_METHOD_STYLES = [
    (plotting.BLACK, ":"),
    (plotting.BLUE, "-"),
    (plotting.SKY, "--"),
    (plotting.PURPLE, "-."),
    (plotting.ORANGE, "--"),
    (plotting.VERMILION, "-"),
]


@plotting.styled
def returns(races: Mapping[str, Race]) -> Figure:
    figure, panels = plotting.panels(len(races), columns=3)
    for axes, (title, race) in zip(panels, races.items(), strict=True):
        longest = max(map(len, race.returns.values()))
        for method, (colour, dashes) in zip(METHODS, _METHOD_STYLES, strict=True):
            if curve := race.returns.get(method):
                held = np.pad(curve, (0, longest - len(curve)), "edge")
                axes.plot(held, color=colour, linestyle=dashes, label=method)
        axes.axhline(race.optimum, color=plotting.GREY, linewidth=0.8, label="Optimum")
        axes.set_xscale("symlog", linthresh=1, linscale=0.3)
        axes.set(title=title, xlabel="Iteration", ylabel="True return J", xlim=(0, None))
    plotting.shared_legend(figure, columns=4)
    return figure


@plotting.styled
def bounds_and_truth(looseness: Tensor) -> Figure:
    figure, (along_a_step, ratios) = plotting.panels(2, columns=2)
    mdp = garnet(20, 4, gamma=0.9)
    shares = torch.linspace(0, 0.12, 100, dtype=torch.float64)
    old = mdp.evaluate(mdp.uniform_policy())
    new = mdp.evaluate(old.policy.lerp(old.greedy_policy, shares[:, None, None]))
    step = Cases(old, new, old.values, torch.zeros_like(old.policy))
    along_a_step.plot(step.tv, step.change, color=plotting.BLACK, label="True change")
    for result, colour, dashes in [
        ("Lemma 2", plotting.GREEN, ":"),
        ("Span form", plotting.SKY, "--"),
        ("Corollary 1", plotting.BLUE, "-"),
        ("Hellinger bound", plotting.PURPLE, "-"),
        ("Max-divergence bound", plotting.ORANGE, "-."),
    ]:
        bound = step.change - claims.CLAIMS[result](step).amount
        along_a_step.plot(step.tv, bound, color=colour, linestyle=dashes, label=result)
    top = step.change.max().item()
    along_a_step.set(
        title="Toward the greedy policy, γ = 0.9",
        xlabel="Size of the step (mean TV)",
        ylabel="J(π′) − J(π)",
        ylim=(-top / 2, top),
    )
    ratios.hist(looseness.clamp(max=1e4), bins=np.logspace(0, 4, 41).tolist(), color=plotting.GREY)
    ratios.set(
        title="Random cases",
        xlabel="Max-divergence penalty ÷ Corollary 1's",
        ylabel="Cases",
        xscale="log",
    )
    plotting.shared_legend(figure)
    return figure


@plotting.styled
def calibration(results: Mapping[tuple[str, str], Calibration]) -> Figure:
    figure, panels = plotting.panels(len(results), columns=3)
    for axes, ((task, algo), result) in zip(panels, results.items(), strict=True):
        updates = np.arange(1, len(result.true_gain) + 1)
        colour = plotting.ALGORITHM_COLOURS[algo]
        mean = result.holdout_gain.cumsum() / updates
        reach = (
            t_factor((ENVS - 1) * updates)
            * np.sqrt(np.square(result.holdout_se).cumsum())
            / updates
        )
        axes.fill_between(updates, mean - reach, mean + reach, color=colour, alpha=0.2, linewidth=0)
        axes.plot(updates, mean, color=colour, label=f"{algo.upper()} hold-out, with 95% interval")
        in_sample = result.in_sample_gain.cumsum() / updates
        axes.plot(updates, in_sample, color=plotting.GREY, linestyle=":", label="In-sample")
        truth = result.true_gain.cumsum() / updates
        axes.plot(updates, truth, color=plotting.BLACK, linestyle="--", label="Truth")
        axes.set(
            title=f"{algo.upper()}, {task}",
            xlabel="Updates",
            ylabel="Mean gain so far (return)",
            ylim=(-0.25 * in_sample.max(), 1.1 * in_sample.max()),
        )
    plotting.shared_legend(figure, columns=3)
    return figure
