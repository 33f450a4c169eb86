"""`fgnn report --best`: write the winners of a search as configuration files."""

import os
import re
import shlex
from pathlib import Path

from fgnn.analysis.selection import choose
from fgnn.console import say
from fgnn.errors import DataError, SettingError
from fgnn.report import terminal
from fgnn.report.sections import winners
from fgnn.report.study import Study
from fgnn.storage import ROOT, write_text


def write_best(studies: list[Study], folder: Path, show: bool) -> None:
    """Write a configuration file for each winner of each search.

    Args:
        studies: Those without several settings of some model are passed over.
        folder: Where the files go.
        show: Also print the table of winners.
    """
    searches = [(x, found) for x in studies if (found := choose(x.runs, winners.criteria(x)))]
    files: dict[str, str] = {}
    for study, choices in searches:
        for choice in choices:
            name = winners.file_name(choice)
            if name in files:
                raise SettingError(
                    f"Several sweeps or protocols would each write {name}. Choose one with --sweep."
                )
            if choice.unfinished:
                say(f"warning: the search for {name} lacks {choice.unfinished} of its runs.")
            if choice.settings is not None:
                files[name] = winners.config_text(choice, study)
            else:
                say(f"warning: {name} is not written, as no setting finished all its runs.")
    if not files:
        raise DataError(
            "There is nothing to choose from: no model has finished runs with several settings. "
            "Sweep one, as in: fgnn run -m solver.beta=0.3,0.6"
        )
    if show:
        terminal.show([winners.table(*each) for each in searches])
    for name, text in files.items():
        write_text(folder / name, text)
    say(f"Settings written to {folder}: {', '.join(files)}")
    say(how_to_use(folder.resolve(), Path(next(iter(files))).stem))


def how_to_use(folder: Path, example: str) -> str:
    """Advice on how a run loads the file `example` from `folder`."""
    if folder.is_relative_to(ROOT / "conf/tuned"):
        return "A run now loads the file that is named after its dataset= and model=."
    if "tuned" in folder.parts[-2:]:
        return (
            "A file in tuned/ loads only if it is named after the run's dataset= and model=, and "
            "only if fgnn has no file of that name. To choose one, write to mine/best."
        )
    if (
        not re.fullmatch(r"[A-Za-z_][\w-]*", folder.name, re.ASCII)
        or (ROOT / "conf" / folder.name).exists()
    ):
        return f"Hydra cannot add a group named {folder.name!r}. To use one, write to mine/best."
    example = example if example.isascii() else f"'{example}'"
    words = ["--config-dir", os.path.relpath(folder.parent), f"+{folder.name}={example}"]
    return f"To use one, add to the run's command: {shlex.join(words)}"
