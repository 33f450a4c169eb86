"""A sweep's grids and the command line → the overrides of each run."""

import re
from collections.abc import Iterable, Iterator
from itertools import islice, product
from math import prod

from hydra.core.override_parser.types import Override

from fgnn.errors import SettingError
from fgnn.experiment.composer import Composer
from fgnn.results.settings import RUNTIME_KEYS, Config

MAX_RUNS = 100_000

Grid = dict[str, list[str]]  # for each key, one override line for each of its values


def expand(sweep: Config, arguments: list[str], composer: Composer) -> Iterator[list[str]]:
    """`sweep` has `params`, which all its `grids` and `controls` share.

    A value on the command line replaces that axis. A choice of parts also narrows: where some
    grids list a dataset or an attack, only they run it. Controls keep their own models,
    and a defence that they name.
    """

    def read(axes: Config) -> Grid:
        return _grid(composer.parse(f"{key}={_text(value)}") for key, value in axes.items())

    shared, given = read(sweep["params"]), _grid(map(composer.parse, arguments))
    grids = [shared | read(axes) for axes in sweep["grids"] or [{}]]
    controls = [shared | read(axes) for axes in sweep["controls"]]
    for key, lines in given.items():
        changed = grids + [
            x for x in controls if key != "model" and (key != "defense" or key not in x)
        ]
        listed = {line for grid in changed for line in grid.get(key, [])}
        for grid in changed:
            narrows = composer.is_group(key) and key in grid
            grid[key] = [x for x in lines if not narrows or x in grid[key] or x not in listed]

    count = sum(prod(map(len, grid.values())) for grid in grids + controls)
    if count == 0:
        raise SettingError(
            f"No grid of this sweep has all of {' '.join(arguments)}. "
            "Leave some out, or use -m without +sweeps."
        )
    if count > MAX_RUNS:
        raise SettingError(f"The sweep has more than {MAX_RUNS:,} runs: split it, or narrow it.")
    for grid in grids + controls:
        yield from map(list, product(*grid.values()))


def as_axis(word: str) -> str:
    """Repeat a part's setting. As an axis, Hydra does not try it on the default parts."""
    match = re.fullmatch(r"(?:dataset|model|protocol|attack|defense)\.[\w.]+=([^(]+)", word)
    return f"{word},{match[1]}" if match else word


def as_typed(word: str) -> str:
    """Undo `as_axis`."""
    return re.sub(r"^([^=]+)=(.+),\2$", r"\1=\2", word)


def _grid(overrides: Iterable[Override]) -> Grid:
    return {override.key_or_group: _lines(override) for override in overrides}


def _lines(override: Override) -> list[str]:
    if not override.is_sweep_override():
        return [str(override.input_line)]
    if not override.is_discrete_sweep():
        raise SettingError(f"{override.input_line} is no list of values: give a,b,c or range(…).")
    values = list(islice(override.sweep_string_iterator(), MAX_RUNS + 1))
    if override.is_range_sweep():  # 3 · 0.05 is 0.15000000000000002, which would be another run
        values = [f"{float(value):.12g}" if "." in value else value for value in values]
    lines = [f"{override.get_key_element()}={value}" for value in dict.fromkeys(values)]
    if len(lines) > 1 and override.key_or_group.partition(".")[0] in RUNTIME_KEYS:
        raise SettingError(
            f"{override.input_line}: {override.key_or_group} is no part of a run's identity, so "
            "it cannot be an axis. Sweep once for each value, each with its own output_dir."
        )
    if not lines:
        raise SettingError(f"{override.input_line} has no values: give at least one.")
    return lines


def _text(value: object) -> str:
    """An axis of a sweep file, as it would be typed. A YAML list gives the axis's values."""
    if isinstance(value, list):
        return ",".join(map(_text, value))
    return "null" if value is None else str(value)
