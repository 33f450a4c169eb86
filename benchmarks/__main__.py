"""Run fgnn and its peers in turn, and print Markdown tables. Keep the machine otherwise idle."""

import argparse
import csv
import os
import platform
from importlib.metadata import version
from pathlib import Path

from benchmarks.suites import SUITES


def main(arguments: list[str] | None = None) -> None:
    options = parse(arguments)
    setup = {
        "machine": platform.machine(),
        "cores": os.cpu_count(),
        "torch": version("torch"),
        "device": options.device,
        "rounds": options.rounds,
    }
    print("{machine}, {cores} cores, torch {torch}, {device}".format_map(setup))
    for name in options.suites or SUITES:
        print(f"\n## {name}\n\n{SUITES[name].__doc__}\n")
        rows = SUITES[name](options)
        header = next(rows)
        print(f"| {' | '.join(header)} |\n{'|---' * len(header)}|")
        table: list[list[object]] = [[*header, *setup]]
        for row in rows:
            print(f"| {' | '.join(row)} |", flush=True)
            table.append([*row, *setup.values()])
        if options.csv:
            with (options.csv / f"{name}.csv").open("w", newline="", encoding="utf-8") as file:
                csv.writer(file, lineterminator="\n").writerows(table)


def parse(arguments: list[str] | None) -> argparse.Namespace:
    """Read and check the command line. The folder for `--csv` is made now, before any long run."""
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("suites", nargs="*", help=f"by default all of: {', '.join(SUITES)}")
    parser.add_argument("--rounds", type=int, default=3, help="how often each side runs")
    parser.add_argument("--device", default="cpu")
    parser.add_argument(
        "--csv", type=Path, metavar="FOLDER", help="also write each table as FOLDER/SUITE.csv"
    )
    options = parser.parse_args(arguments)
    if unknown := set(options.suites) - set(SUITES):
        parser.error(f"unknown suite {unknown.pop()}; choose from {', '.join(SUITES)}")
    if options.rounds < 1:
        parser.error("--rounds must be at least 1")
    if options.csv:
        try:
            options.csv.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            parser.error(f"--csv needs a folder, and {options.csv} cannot be one: {error.strerror}")
    return options


if __name__ == "__main__":
    main()
