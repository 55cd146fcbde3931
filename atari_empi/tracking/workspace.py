"""The report's EMPI-against-TRPO panels, as a saved view in W&B."""

from typing import Any

from atari_empi.errors import UserError
from atari_empi.reports import plotting
from atari_empi.tracking import consent

# Each panel is a title, a metric, and whether its axis is logarithmic.
SECTIONS = {
    "Score": [("Mean of the last 100 games", "score/mean100", False)],
    "Degradation (estimates, never guarantees)": [
        ("The most that an update lost, at 95% confidence", "bound/degradation_95", False),
        ("Hellinger worst case", "bound/hellinger_worst_case", True),
        ("The paper's worst case", "bound/worst_case_degradation", True),
        ("Corollary 3 at the measured KL", "bound/kl_worst_case", True),
        ("Corollary 3 at TRPO's δ", "bound/trpo_worst_case", True),
    ],
    "Size of an update": [("TV", "policy/tv", True), ("KL", "policy/kl", True)],
    "Gain": [
        ("Audited gain", "audit/gain", False),
        ("In-sample gain × (1 − γ)", "bound/surrogate", False),
        ("Hold-out gain", "bound/holdout_gain", False),
    ],
}


def build_workspace(entity: str, project: str, game: str | None, protocol: str) -> Any:
    try:
        import wandb_workspaces.reports.v2 as reports
        import wandb_workspaces.workspaces as workspaces
    except ImportError as error:
        raise UserError("this needs the workspace extra: pip install wandb-workspaces") from error

    def panel(title: str, metric: str, logarithmic: bool) -> Any:
        # One update's hold-out gain is mostly noise.
        smoothing = 0.99 if metric == "bound/holdout_gain" else None
        return reports.LinePlot(
            title=title,
            x="steps",
            y=[metric],
            log_y=logarithmic,
            groupby_rangefunc="stderr",
            smoothing_type="exponential" if smoothing else None,
            smoothing_factor=smoothing,
        )

    filters = [workspaces.Config("protocol") == protocol]
    if game:
        filters.append(workspaces.Config("game") == game)
    groups = ["algo"] if game else ["algo", "game"]
    return workspaces.Workspace(
        entity=entity,
        project=project,
        name=f"EMPI against TRPO: {game or 'all games'}, {protocol}",
        settings=workspaces.WorkspaceSettings(x_axis="steps", max_runs=50),
        runset_settings=workspaces.RunsetSettings(
            filters=filters,
            groupby=[workspaces.Config(name) for name in groups],
            group_colors=dict(plotting.ALGORITHM_COLOURS.items()),
        ),
        sections=[
            workspaces.Section(name=name, panels=[panel(*each) for each in panels], is_open=True)
            for name, panels in SECTIONS.items()
        ],
    )


def save_workspace(entity: str, project: str, game: str | None, protocol: str) -> str:
    """Returns the view's address."""
    workspace = build_workspace(entity, project, game, protocol)
    consent.require_online()
    try:
        return workspace.save().url
    except Exception as error:  # W&B's failures have no common class
        raise UserError(f"W&B did not save the workspace: {error}") from error
