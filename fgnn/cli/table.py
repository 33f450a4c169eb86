"""`fgnn table`."""

import argparse
import csv
import io
from pathlib import Path
from typing import TYPE_CHECKING

from fgnn.errors import DataError, SettingError
from fgnn.storage import write_text

if TYPE_CHECKING:
    from fgnn.report.document import Table
    from fgnn.results.runs import Run

_FORMATS = {".tex": "latex", ".md": "md", ".html": "html", ".csv": "csv"}


def add_arguments(table: argparse.ArgumentParser) -> None:
    table.add_argument(
        "paths", nargs="*", type=Path, default=[Path("outputs")], metavar="FOLDER_OR_CSV"
    )
    add = table.add_argument_group("which runs").add_argument
    for part in ("sweep", "dataset", "attack"):
        add(f"--{part}", action="append", metavar="NAME", help=f"only this {part}; may be repeated")
    add("--protocol", action="append", metavar="NAME", help="needed if the runs have several")
    add("--metric", default="test_acc", metavar="KEY", help="test_acc by default")
    add = table.add_argument_group("layout").add_argument
    add("--models", nargs="+", default=[], metavar="MODEL", help="only these, in this order")
    renaming = "a model, dataset or attack; may be repeated"
    add("--rename", nargs=2, action="append", default=[], metavar=("OLD", "NEW"), help=renaming)
    add("--ours", action="append", default=[], metavar="MODEL", help="mark it as your own")
    add("--baseline", metavar="MODEL", help="add the paired differences from it, with intervals")
    add("--transpose", action="store_true", help="a row for each model")
    add("--caption", metavar="TEXT", help="plain text, in place of the default")
    add("--label", default="tab:results", metavar="KEY", help="for \\ref; tab:results by default")
    add = table.add_argument_group("output").add_argument
    add("--format", choices=_FORMATS.values(), help="by default as --out ends")
    add("--out", type=Path, metavar="FILE", help="write this file, in place of printing")
    table.set_defaults(command=_table)


def _table(options: argparse.Namespace) -> None:
    from fgnn.analysis.floor import Floors
    from fgnn.report import publication, terminal
    from fgnn.results import collect
    from fgnn.results.runs import Run

    kind = options.format or (options.out and _format_of(options.out))
    keys = ("metric", "models", "ours", "baseline", "transpose", "caption", "label")
    layout = publication.Layout(names=dict(options.rename), **{x: vars(options)[x] for x in keys})
    results, manifests = collect.collect(options.paths)
    floors = Floors(map(Run, results))
    if options.sweep:
        results, manifests = collect.only_sweeps(options.sweep, results, manifests)
    runs = list(map(Run, results + collect.unfinished(results, manifests)))
    table = publication.paper_table(_narrowed(runs, options), layout, floors)
    if options.out:
        write_text(options.out, _text(table, kind))
    elif kind:
        terminal.print_utf8(_text(table, kind))
    else:
        terminal.show([table])


def _format_of(path: Path) -> str:
    if path.suffix.lower() not in _FORMATS:
        raise SettingError(
            f"--out {path} does not tell the format. End it in {', '.join(_FORMATS)}, or give "
            "--format."
        )
    return _FORMATS[path.suffix.lower()]


def _narrowed(runs: "list[Run]", options: argparse.Namespace) -> "list[Run]":
    """The runs with the wanted datasets, attacks and protocol."""
    for part in ("dataset", "attack", "protocol"):
        names = [str(run.settings[f"{part}.name"]) for run in runs]
        wanted = vars(options)[part] or names
        if absent := sorted(set(wanted) - set(names)):
            choices = ", ".join(sorted(set(names)))
            raise DataError(f"--{part} {absent[0]}: no run has it. Choose from: {choices}.")
        kept = set(wanted)
        runs = [run for run, name in zip(runs, names, strict=True) if name in kept]
    if len(kept) != 1:
        raise SettingError(
            f"A table shows one protocol, and these runs have {len(kept)}. Choose with --protocol "
            f"from: {', '.join(sorted(kept))}."
        )
    return runs


def _text(table: "Table", kind: str) -> str:
    from fgnn.report import html, latex, markdown
    from fgnn.report.document import Section

    if kind == "html":
        return html.html([Section("table", table.title, [table])])
    if kind == "csv":
        return _csv(table)
    return latex.fragment(table) if kind == "latex" else markdown.markdown([table])


def _csv(table: "Table") -> str:
    """The header and the cells. Text that a spreadsheet would run gets an apostrophe in front."""
    from fgnn.results.write_csv import FORMULA_STARTS

    text = io.StringIO()
    rows = [
        ["'" * x.startswith(FORMULA_STARTS) + x for x in row] for row in [table.header, *table.rows]
    ]
    csv.writer(text, lineterminator="\n").writerows(rows)
    return text.getvalue()
