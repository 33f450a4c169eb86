"""The W&B dashboard, as code. It needs the extra `fgnn[dashboard]`."""

from typing import Any

from fgnn.cli.wandb_report import CHARTS
from fgnn.errors import FgnnError, SettingError
from fgnn.experiment.run.tracking import import_wandb

_AXES = {"attack.rate": "perturbation rate", "solver.beta": "β"}


def workspace(project: str, entity: str) -> Any:
    """Built without the network."""
    import_wandb()
    try:
        import wandb_workspaces.reports.v2 as panels
        import wandb_workspaces.workspaces as views
    except ImportError as error:
        raise SettingError(
            "--dashboard needs wandb-workspaces: install it, or fgnn with the extra [dashboard]."
        ) from error

    means = [
        panels.CustomChart(
            query={"summaryTable": {"tableKey": table}},
            chart_name="wandb/line/v0",
            chart_fields={"x": "x", "y": "test_acc", "stroke": "line"},
            chart_strings={"title": f"Test accuracy against {_AXES[key]}, by model"},
        )
        for table, key in CHARTS.items()
    ]
    runs = [
        panels.ScatterPlot(
            title=f"Test accuracy against {words}",
            x=panels.Config(key),
            y=panels.SummaryMetric("test_acc"),
        )
        for key, words in _AXES.items()
    ]
    training = [
        panels.LinePlot(title=key, x="epoch", y=[key], groupby=panels.Config("model.name"))
        for key in ("train/loss", "val/loss", "val/acc")
    ]
    sections = {"Means, from fgnn report --wandb": means, "Each run": runs, "Training": training}
    return views.Workspace(
        entity=entity,
        project=project,
        name="fgnn",
        sections=[views.Section(name, each, is_open=True) for name, each in sections.items()],
    )


def save_dashboard(project: str, entity: str | None) -> str:
    """Return its web address."""
    view, wandb = workspace(project, entity or ""), import_wandb()
    try:
        if not wandb.login(prompt=False, verify=False):
            raise SettingError(
                "A dashboard is saved on W&B's server. Run `wandb login`, and unset WANDB_MODE."
            )
        view.entity = entity or wandb.Api().default_entity
        return str(view.save().url)
    except FgnnError:
        raise
    except Exception as error:  # the library passes on those of its HTTP client
        raise FgnnError(
            f"W&B did not save the dashboard: {error}. Check --entity, --project and the network."
        ) from error
