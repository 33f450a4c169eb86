"""Log a report's tables and plots as one W&B run."""

import os
import re
import tempfile
from pathlib import Path
from typing import Any

from fgnn.analysis.summary import summarise
from fgnn.console import say
from fgnn.errors import FgnnError, SettingError
from fgnn.experiment.run.tracking import import_wandb
from fgnn.report import images
from fgnn.report.document import Section, Table
from fgnn.report.sections.plots import by_budget, by_setting
from fgnn.report.study import Study
from fgnn.results.labels import measure

# The tables that the dashboard's charts read, and the setting along which each runs.
CHARTS = {"accuracy_by_rate": "attack.rate", "accuracy_by_beta": "solver.beta"}
CHART_COLUMNS = ["line", "x", "test_acc", "deviation", "n"]


def log_report(
    report: list[Section], studies: list[Study], project: str, entity: str | None, folder: Path
) -> str:
    """Log a report, and return the W&B run's web address, or its folder if it is offline.

    Args:
        report: The sections whose tables and plots are logged.
        studies: The runs behind the dashboard's charts.
        project: The W&B project.
        entity: Its owner, or None for the user's default.
        folder: Where W&B keeps the run's files.
    """
    wandb, mode = import_wandb(), os.environ.get("WANDB_MODE")
    if mode == "disabled":
        raise SettingError("--wandb can log nothing while WANDB_MODE=disabled. Unset it.")
    try:
        online = mode in (None, "", "online") and wandb.login(prompt=False, verify=False)
        settings = wandb.Settings(console="off", finish_timeout_raises=True)
        options = {"project": project, "entity": entity, "dir": str(folder), "settings": settings}
        with (
            tempfile.TemporaryDirectory() as plots,
            wandb.init(
                mode="online" if online else "offline", name="report", job_type="report", **options
            ) as run,
        ):
            run.log(_tables(wandb, report, studies) | _plots(wandb, report, Path(plots)))
            location = str(run.url if online else os.path.dirname(run.dir))
    except (wandb.Error, TimeoutError) as error:
        raise FgnnError(
            f"W&B failed: {error}. With WANDB_MODE=offline, `wandb sync` can upload it later."
        ) from error
    if not online:
        say("The report is logged offline. `wandb sync` with its folder uploads it.")
    return location


def _tables(wandb: Any, report: list[Section], studies: list[Study]) -> dict[str, Any]:
    logged = {}
    for name, key in CHARTS.items():
        rows = [row for study in studies for row in chart_rows(study, key)]
        logged[name] = wandb.Table(columns=CHART_COLUMNS, data=rows)
    for section in report:
        name = re.sub(r"[^\w-]", "_", section.name, flags=re.ASCII)[:60]
        for table in (block for block in section.blocks if isinstance(block, Table)):
            number = 1 + sum(key.startswith(f"tables/{name}-") for key in logged)
            # A W&B table has no caption, so its title and notes are rows.
            padding = [""] * (len(table.header) - 1)
            text = [[line, *padding] for line in [table.title, *table.notes]]
            content = wandb.Table(columns=table.header, data=table.rows + text)
            logged[f"tables/{name}-{number}"] = content
    return logged


def _plots(wandb: Any, report: list[Section], folder: Path) -> dict[str, Any]:
    logged = {}
    for name, figure in images.named_figures(report):
        path = folder / f"{name}.png"
        path.write_bytes(images.image(figure, "png"))
        logged[f"plots/{name}"] = wandb.Image(str(path), caption=figure.caption)
    return logged


def chart_rows(study: Study, key: str) -> list[list[object]]:
    """A line for each model, dataset and attack that was run with several values of `key`."""
    if "test_acc" not in study.metrics:
        return []
    if key == "attack.rate":
        points = by_budget(study.frame, key).query("attack != 'none'")
        places = points.panel
    else:
        points = by_setting(study.frame, key)
        places = points.dataset + ", " + (points.attack + " " + points.budget_text).str.strip()
    points = measure(points, "test_acc").assign(line=points.model + ": " + places)
    means = summarise(points[points.groupby("line").x.transform("nunique") > 1], ["line", "x"])
    return [
        [f"{x.line}, {study.title}", x.x, x.mean, x.std if x.n > 1 else None, x.n]
        for x in means[means.n > 0].sort_values(["line", "x"]).itertuples()
    ]
