"""`fgnn report`."""

import argparse
from pathlib import Path

from fgnn.storage import write_atomically


def add_arguments(report: argparse.ArgumentParser) -> None:
    report.add_argument("paths", nargs="*", type=Path, default=[Path("outputs")], metavar="FOLDER")
    report.add_argument("--format", choices=["md", "csv"], help="md, or csv with one row a run")
    report.add_argument("--out", type=Path, metavar="PATH", help="write to this file")
    report.set_defaults(command=_report)


def _report(options: argparse.Namespace) -> None:
    from fgnn.report import collect, render, tables

    results, manifests = collect.collect(options.paths)
    if options.format == "csv" or (not options.format and str(options.out).endswith(".csv")):
        from fgnn.report.runs import runs_csv

        text = runs_csv(results)
    elif options.format or options.out:
        text = render.markdown(tables.make_tables(results, manifests))
    else:
        render.show(tables.make_tables(results, manifests))
        return
    if options.out:
        with write_atomically(options.out) as file:
            file.write(text.encode())
    else:
        print(text, end="")
