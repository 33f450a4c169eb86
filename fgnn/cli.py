"""The commands: `fgnn run`, `fgnn report` and `fgnn data`."""

import argparse
import sys
from collections import Counter
from pathlib import Path
from typing import Any

import fgnn
from fgnn.console import say
from fgnn.errors import FgnnError, check_choice
from fgnn.storage import cache_folder, write_atomically


def main(arguments: list[str] | None = None) -> int:
    """Run a command, and return its exit status."""
    arguments = sys.argv[1:] if arguments is None else arguments
    try:
        if arguments[:1] == ["run"]:
            from fgnn.experiment import app

            app.main(arguments[1:])
        else:
            options = _parser().parse_args(arguments)
            options.command(options)
    except FgnnError as error:
        say(f"error: {error}")
        return 1
    except BrokenPipeError:
        return 141
    except OSError as error:
        say(f"error: {error}. Check that the folder can be written and that its disk has room.")
        return 1
    except KeyboardInterrupt:
        say("Interrupted. Finished runs are kept, and a repeated sweep goes on from them.")
        return 130
    return 0


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="fgnn", description=fgnn.__doc__)
    parser.add_argument("--version", action="version", version=fgnn.__version__)
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    commands.add_parser("run", help="train one model or a sweep; see fgnn run --help")

    report = commands.add_parser("report", help="make tables from stored results")
    report.add_argument("paths", nargs="*", type=Path, default=[Path("outputs")], metavar="FOLDER")
    report.add_argument("--format", choices=["md", "csv"], help="md, or csv with one row a run")
    report.add_argument("--out", type=Path, metavar="PATH", help="write to this file")
    report.set_defaults(command=_report)

    data = commands.add_parser("data", help="list or download the published graphs")
    actions = data.add_subparsers(required=True, metavar="ACTION")
    actions.add_parser("list", help="say which files are here").set_defaults(command=_list_data)
    fetch = actions.add_parser("fetch", help="download graphs, splits and published attacks")
    fetch.add_argument("datasets", nargs="*", metavar="DATASET", help="by default, all")
    fetch.set_defaults(command=_fetch_data)
    return parser


def sweep(*arguments: Any) -> None:
    """Hydra's sweeper calls this: run the sweep, then print its table and its counts."""
    from fgnn.experiment.sweeper import run_sweep
    from fgnn.report import render, tables

    swept = run_sweep(*arguments)
    render.show(tables.make_tables(swept.results, [swept.manifest]))
    diverged = Counter(result["status"] for result in swept.results)["diverged"]
    counts = f"{swept.done} done, {swept.skipped} skipped, {swept.failed} failed"
    say(counts + (f"; {diverged} diverged" if diverged else ""))
    if swept.failed:
        raise FgnnError("Each failed run's result.json has the reason. Repeat the sweep to retry.")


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


def _list_data(options: argparse.Namespace) -> None:
    from fgnn.data import sources

    print(f"{'synthetic':<10} generated; needs no file")
    for dataset, files in sources.catalogue().items():
        here = sum(sources.find(name) is not None for name in files)
        print(f"{dataset:<10} {here} of {len(files)} files are here")
    print(f"Downloads go to {cache_folder() / 'data'}")


def _fetch_data(options: argparse.Namespace) -> None:
    from fgnn.data import sources

    catalogue = sources.catalogue()
    for dataset in options.datasets:
        check_choice("dataset", dataset, catalogue)
    for dataset in options.datasets or catalogue:
        for name in catalogue[dataset]:
            print(sources.fetch(name))
