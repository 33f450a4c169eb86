"""`fgnn report`."""

import argparse
import json
import os
from pathlib import Path
from typing import TYPE_CHECKING, Any

from fgnn.console import say
from fgnn.errors import DataError, check_choice
from fgnn.storage import write_text

if TYPE_CHECKING:
    from fgnn.report.document import Figure, Section
    from fgnn.report.study import Study
    from fgnn.results.store import Manifest, Result

# The formats, and their files where --out is a folder.
_FILES = {"md": "report.md", "csv": "runs.csv", "latex": "report.tex", "html": "report.html"}
_FILES["json"] = "outcomes.json"
_SUFFIXES = {Path(name).suffix: kind for kind, name in _FILES.items()} | {".htm": "html"}
FAILED = 3  # the exit status for an outcome of --fail-on; 1 is an error, and 2 a misuse


def add_arguments(report: argparse.ArgumentParser) -> None:
    add = report.add_argument
    add("paths", nargs="*", type=Path, default=[Path("outputs")], metavar="FOLDER_OR_CSV")
    add(
        "--format",
        choices=_FILES,
        help="csv has the runs, json the audits; by default as --out ends",
    )
    add("--out", metavar="PATH", help="write this file; or, to FOLDER/, all formats and the plots")
    add("--figures", type=Path, metavar="FOLDER", help="write the plots there, as PDF and PNG")
    add("--sweep", action="append", metavar="NAME", help="only this sweep; may be repeated")
    add("--best", type=Path, metavar="FOLDER", help="write the best settings by validation there")
    add("--fail-on", metavar="OUTCOMES", help=f"exit with {FAILED} on these, as in less,undecided")
    cloud = report.add_argument_group("Weights & Biases").add_argument
    cloud("--wandb", action="store_true", help="log the tables and plots as one W&B run")
    cloud("--dashboard", action="store_true", help="save the dashboard in the W&B project")
    project = os.getenv("WANDB_PROJECT") or "fgnn"
    cloud("--project", default=project, help="WANDB_PROJECT or fgnn by default, as for runs")
    cloud("--entity", help="your default one, if left out")
    report.set_defaults(command=_report)


def _report(options: argparse.Namespace) -> int:
    from fgnn.analysis.floor import Floors
    from fgnn.report import images, sections, study, terminal
    from fgnn.results import collect
    from fgnn.results.runs import Run

    results, manifests = collect.collect(options.paths)
    floors = Floors(map(Run, results))  # also from the sweeps that are left out
    if options.sweep:
        results, manifests = collect.only_sweeps(options.sweep, results, manifests)
    studies = study.find_studies(results, manifests, floors)
    outputs, folder = _outputs(options, any(x.hints.get("audit") for x in studies))
    verdicts = _verdicts(studies) if "json" in outputs or options.fail_on is not None else []
    failures = [] if options.fail_on is None else _failures(verdicts, options.fail_on)
    if options.best:
        from fgnn.cli.best import write_best

        write_best(studies, options.best, show=not outputs)
    report = sections.make_report(studies, bool(folder or "html" in outputs or options.wandb))
    figures = images.write_figures(report, folder) if folder else {}
    for kind, path in outputs.items():
        if kind == "csv":
            text = _csv(results, manifests, whole=bool(options.sweep))
        elif kind == "json":
            text = json.dumps(verdicts, indent=1) + "\n"
        else:
            text = _document(kind, report, figures, path.parent if path else Path())
        if path:
            write_text(path, text)
        else:
            terminal.print_utf8(text)
    if folder:
        say(f"Plots written to {folder}: {len(figures)}")
    if not outputs and not options.best:
        terminal.show(report)
    if options.wandb:
        from fgnn.cli.wandb_report import log_report

        first = options.paths[0]
        home = first if first.is_dir() else first.parent
        say(f"W&B: {log_report(report, studies, options.project, options.entity, home)}")
    if options.dashboard:
        from fgnn.cli.dashboard import save_dashboard

        say(f"Dashboard: {save_dashboard(options.project, options.entity)}")
    for failure in failures:
        say(failure)
    return FAILED if failures else 0


def _verdicts(studies: "list[Study]") -> list[dict[str, Any]]:
    """For each audited model, its outcomes as plain values."""
    from fgnn.report.sections.audit import audits_of

    if not (audits := audits_of(studies)):
        raise DataError("These results have no audit, and so no outcomes. Run +sweeps=audit.")
    return [x for audit in audits for x in audit.to_dicts()]


def _failures(verdicts: list[dict[str, Any]], fail_on: str) -> list[str]:
    """A line for each outcome among `fail_on`. With nothing to judge, the check cannot pass."""
    from fgnn.analysis.outcomes import OUTCOMES

    for outcome in (unwanted := fail_on.replace(" ", "").split(",")):
        check_choice("--fail-on", outcome, OUTCOMES)
    if not verdicts or not all(x["outcomes"] for x in verdicts):
        raise DataError("--fail-on needs an attack on each audited model. Run +sweeps=audit.")
    return [
        f"{x['model']} on {x['dataset']}, {threat}: {found['outcome']}."
        for x in verdicts
        for threat, found in x["outcomes"].items()
        if found["outcome"] in unwanted
    ]


def _outputs(
    options: argparse.Namespace, has_audit: bool
) -> tuple[dict[str, Path | None], Path | None]:
    """The file for each format, or None to print it; and the folder for the plots."""
    if not options.out:
        return {options.format: None} if options.format else {}, options.figures
    out = Path(options.out)
    if out.is_dir() or options.out.endswith(("/", os.sep)):
        from fgnn.results.collect import stored_files

        # A copy of CSV files, beside them, would be read with them and soon be out of date.
        stored = any(map(stored_files, options.paths))
        has = {"csv": stored, "json": has_audit}
        kinds = [options.format] if options.format else [x for x in _FILES if has.get(x, True)]
        return {kind: out / _FILES[kind] for kind in kinds}, options.figures or out / "figures"
    return {options.format or _SUFFIXES.get(out.suffix.lower(), "md"): out}, options.figures


def _csv(results: "list[Result]", manifests: "list[Manifest]", whole: bool) -> str:
    """A `whole` sweep also has a row for each run that is missing or not applicable."""
    from fgnn.results import collect, write_csv

    absent = collect.unfinished(results, manifests)
    if absent and not whole:
        say(f"Runs without a result get a row only with --sweep NAME. There are {len(absent):,}.")
    return write_csv.runs_csv(results + absent if whole else results, manifests)


def _document(
    kind: str, report: "list[Section]", figures: "dict[Figure, Path]", folder: Path
) -> str:
    """`folder` is where the document will be, and so where its links start."""
    from fgnn.report import html, latex, markdown

    if kind == "html":
        return html.html(report)
    links = {x: Path(os.path.relpath(path, folder)).as_posix() for x, path in figures.items()}
    return latex.latex(report, links) if kind == "latex" else markdown.markdown(report, links)
