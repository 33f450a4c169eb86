"""The commands: `fgnn run`, `fgnn report`, `fgnn table`, `fgnn data` and `fgnn flips`."""

import argparse
import os
import sys

import fgnn
from fgnn.cli import data, flips, report, table
from fgnn.cli.sweeps import run
from fgnn.console import say
from fgnn.errors import FgnnError


def main(arguments: list[str] | None = None) -> int:
    """Run a command, and return its exit status."""
    arguments = sys.argv[1:] if arguments is None else arguments
    try:
        if arguments[:1] == ["run"]:
            run(arguments[1:])
        elif arguments[:1] == ["-sc"]:  # as Hydra's tab completion calls the program
            if os.getenv("COMP_LINE", "").split()[1:2] == ["run"]:
                run(arguments)
        else:
            options = _parser().parse_args(arguments)
            return options.command(options) or 0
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
    commands.add_parser("run", help="train one model or a sweep; its --help lists the sweeps")
    report.add_arguments(commands.add_parser("report", help="make tables from stored results"))
    table.add_arguments(commands.add_parser("table", help="make one table for a paper"))
    data.add_arguments(commands.add_parser("data", help="list or download the published graphs"))
    flips.add_arguments(commands.add_parser("flips", help="keep runs' flips for attack=transfer"))
    return parser
