"""Run fgnn and its peers in turn, and print Markdown tables. Keep the machine otherwise idle."""

import argparse
import os
import platform
from importlib.metadata import version

from benchmarks.suites import SUITES


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("suites", nargs="*", help=f"by default all of: {', '.join(SUITES)}")
    parser.add_argument("--rounds", type=int, default=3, help="how often each side runs")
    parser.add_argument("--device", default="cpu")
    options = parser.parse_args()
    if unknown := set(options.suites) - set(SUITES):
        parser.error(f"unknown suite {unknown.pop()}; choose from {', '.join(SUITES)}")
    if options.rounds < 1:
        parser.error("--rounds must be at least 1")

    print(
        f"{platform.machine()}, {os.cpu_count()} cores, torch {version('torch')}, {options.device}"
    )
    for name in options.suites or SUITES:
        print(f"\n## {name}\n\n{SUITES[name].__doc__}\n")
        rows = SUITES[name](options)
        header = next(rows)
        print(f"| {' | '.join(header)} |\n{'|---' * len(header)}|")
        for row in rows:
            print(f"| {' | '.join(row)} |", flush=True)


if __name__ == "__main__":
    main()
