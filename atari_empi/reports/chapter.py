"""One study's sections of the report: what is shown, in what order, with what words."""

import re
from collections.abc import Sequence
from pathlib import Path

from atari_empi.reports import audit_tables, audits, degradation_tables, published, score_tables
from atari_empi.reports.aggregate import Aggregate, aggregate
from atari_empi.reports.figures import across_games, by_game, updates
from atari_empi.reports.figures.look import FEWEST_SEEDS_FOR_A_BAND, Look
from atari_empi.reports.history import WINDOW
from atari_empi.reports.page import Page
from atari_empi.reports.study import Study, game_title
from atari_empi.reports.style import ScoreKind, Style

MOST_GAMES_IN_DETAIL = 8

# The worst-case estimate grows with each of these.
_MUST_MATCH = {
    "batch_size": "batch sizes",
    "gamma": "discounts",
    "advantage_error": "advantage errors",
}
_SEEDS = (
    f"Thick lines are means over seeds; thin ones are the seeds or, from {FEWEST_SEEDS_FOR_A_BAND} "
    "seeds, a band is Student's 95% interval."
)
_BOOTSTRAP = "with 95% stratified bootstrap intervals"


def _slug(text: str) -> str:
    return re.sub(r"[^a-z0-9]+", "-", text.lower()).strip("-")[:60]


def _stems(prefix: str, names: Sequence[str]) -> list[str]:
    """File names for users' names, numbered where two would be the same."""
    slugs = [_slug(name) for name in names]
    return [
        f"{prefix}-{slug}" if slug and slugs.count(slug) == 1 else f"{prefix}-{slug}_{number}"
        for number, slug in enumerate(slugs, 1)
    ]


class Chapter:
    def __init__(self, page: Page, study: Study, style: Style, scores: ScoreKind) -> None:
        self._page, self._study, self._style = page, study, style
        self._look = Look(study.agents, style.width)
        self._evaluation = scores == "evaluation"
        title = ", ".join([f"The {study.protocol} protocol", *study.conditions])
        page.chapter(title, _slug(" ".join([study.protocol, *study.conditions])) + "-", f"{title}.")

    def _scored_by(self, window: int = WINDOW) -> str:
        if self._evaluation:
            return "the evaluation games"
        given = any(runs[0].at_points for *_, runs in self._study.groups())
        return f"the last {window} training games" + " (or as a CSV gives them)" * given

    def learning(self, end: int | None) -> list[Path]:
        page, window = self._page, self._style.smoothing
        page.heading(3, "Learning curves")
        what = f"Raw scores over {self._scored_by(window)}"
        by_steps = by_game.learning_curves(self._study, self._look, window, end, wall_clock=False)
        paths = page.figure("learning", by_steps, f"{what}. {_SEEDS}")
        if (timed := self._study.logging("time/elapsed")).agents:
            by_time = by_game.learning_curves(timed, self._look, window, end, wall_clock=True)
            caption = f"{what}, against time, which compares only on like hardware. {_SEEDS}"
            page.figure("learning-time", by_time, caption)
        return paths

    def scores(self) -> None:
        page, study, scored_by = self._page, self._study, self._scored_by()
        page.heading(3, "Scores")
        page.table("results", score_tables.results(study, scored_by))
        page.table("own-ends", score_tables.at_their_own_ends(study, scored_by))
        page.heading(4, "Steps and minutes to a score")
        page.table("time-to-target", score_tables.time_to_target(study, self._style.targets))
        page.heading(4, "With intervals and published scores")
        page.text(published.CAVEAT)
        page.table("scores", score_tables.final_scores(study, scored_by))
        page.table("published", score_tables.other_budgets(study))
        page.heading(4, "Every seed")
        page.table("runs", score_tables.every_run(study, scored_by))

    def across_games(self) -> None:
        page, look, scores = self._page, self._look, aggregate(self._study)
        page.heading(3, "Across games")
        self._say_what_is_left_out(scores)
        if scores is None:
            return
        page.text(
            "The intervals (Agarwal et al. 2021) need two seeds in every game, and with few seeds "
            "they are too narrow."
        )
        caption = f"The interquartile mean of scores over {self._scored_by()}, {_BOOTSTRAP}."
        page.figure("iqm", across_games.iqm_curves(scores, look), caption)
        page.figure("summary", across_games.summaries(scores, look), f"Aggregates, {_BOOTSTRAP}.")
        page.table("summary", score_tables.summaries(scores, self._scored_by()))
        caption = f"Performance profiles, {_BOOTSTRAP}."
        page.figure("profiles", across_games.profiles(scores, look), caption)
        first, *others = scores.runs
        if not others:
            return
        page.heading(4, "One agent against another")
        caption = f"The chance that one agent's run beats another's, {_BOOTSTRAP}."
        page.figure("improvement", across_games.probabilities(scores, look), caption)
        page.table("improvement", score_tables.improvements(scores))
        stems = _stems("improvement-over", [other.label for other in others])
        for stem, other in zip(stems, others, strict=True):
            if len(scores.games) > 1:
                bars = across_games.improvement_bars(scores, look, first, other)
                page.figure(stem, bars, "The difference in each game, of means over seeds.")

    def _say_what_is_left_out(self, scores: Aggregate | None) -> None:
        page, study = self._page, self._study
        included = scores.games if scores else []
        if games := [game_title(e.game) for e in study.comparisons if e.game not in included]:
            reason = "Left out for want of a human score, of finished runs, or of the same agents"
            page.text(f"{reason}: {', '.join(games)}.", warning=True)
        if scores and (agents := [a.label for a in study.agents if a not in scores.runs]):
            cure = "To compare them, list the games that they have in a --style file."
            page.text(f"Left out for lacking a game: {', '.join(agents)}. {cure}", warning=True)
        if capped := [
            game_title(each.game)
            for each, _, runs in study.groups()
            if any(run.capped_percent(each.steps) > 0 for run in runs)
        ]:
            games_named = ", ".join(dict.fromkeys(capped))
            doubt = "A policy that stalls there can score far above a human without playing."
            page.text(f"Some games ran to the frame limit in {games_named}. {doubt}", warning=True)

    def degradation(self) -> list[Path]:
        page, study = self._page, self._study.trained_here()
        if not study.agents:
            return []
        page.heading(3, "Did the updates do harm?")
        page.text(
            "Three estimates say how much an update could have lost; they come from samples and "
            "are never guarantees. The 95% figure is what the next batch rules out. An audit "
            "measures one update's real gain on many fresh steps. A policy that stands still loses "
            "nothing, so read each estimate beside the gain."
        )
        self._warn_of_unequal_settings(study)
        by_agent, by_game_and_agent = audit_tables.audited(study)
        for group in by_agent:
            page.text(audit_tables.verdict(group))
        if unaudited := [a.label for a in study.agents if a not in [g.agent for g in by_agent]]:
            page.text(f"There are no audits of {', '.join(unaudited)}, so the data cannot tell.")
        caption = (
            "What an update could have lost, by each estimate (median, and quartiles where above "
            "zero), and what audited updates gained or lost, noise included."
        )
        paths = page.figure("ladder", updates.ladder(study, self._look), caption)
        page.table("ladder", audit_tables.ladder(study))
        tables = (audit_tables.gains, audit_tables.harm, audit_tables.worst, audit_tables.held)
        for table in tables:
            page.table(f"audit-{table.__name__}", table(by_agent))
        if len(by_game_and_agent) > len(by_agent):
            page.heading(4, "The audits on each game")
            for table in tables:
                page.table(f"audit-{table.__name__}-by-game", table(by_game_and_agent))
        if (logged := study.logging(audits.HEADLINE)).agents:
            figures = by_game.metric(logged, self._look, audits.HEADLINE, "95% figure (return)")
            page.figure("degradation", figures, f"The loss that one batch rules out. {_SEEDS}")
        return paths

    def _warn_of_unequal_settings(self, study: Study) -> None:
        for setting, plural in _MUST_MATCH.items():
            values = sorted({getattr(runs[0].own_config, setting) for *_, runs in study.groups()})
            if len(values) > 1:
                unequal = f"Unequal {plural} ({', '.join(map(str, values))})"
                self._page.text(f"{unequal}: these estimates are not comparable.", warning=True)

    def updates(self) -> None:
        page, study = self._page, self._study.trained_here()
        if (falls := degradation_tables.real_falls(self._study)).rows:
            page.heading(3, "Falls in score")
            page.table("falls", falls)
        if not study.agents:
            return
        page.heading(3, "The updates, iteration by iteration")
        page.table("updates", degradation_tables.updates(study))
        page.table("holdout", degradation_tables.holdout_losses(study))
        if len(study.comparisons) > MOST_GAMES_IN_DETAIL:
            page.text(
                f"For a figure of each game's updates, list at most {MOST_GAMES_IN_DETAIL} games "
                "in a --style file, or plot one key for all games with --metric."
            )
            return
        for each in study.comparisons:
            caption = f"The updates on {game_title(each.game)}, as means over seeds."
            figures = updates.on_one_game(each, self._look)
            page.figure(f"degradation-{each.game}", figures, caption)

    def metrics(self, keys: Sequence[str]) -> None:
        for stem, key in zip(_stems("metric", keys), keys, strict=True):
            if (study := self._study.logging(key)).agents:
                self._page.heading(3, key)
                figures = by_game.metric(study, self._look, key, key)
                self._page.figure(stem, figures, f"The logged {key}. {_SEEDS}")
