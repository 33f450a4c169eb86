"""A sweep's grids and the command line → the overrides of each run."""

from collections.abc import Iterator
from contextlib import suppress
from functools import reduce
from itertools import islice, product
from math import prod
from operator import or_

from hydra.core.override_parser.types import Override, ValueType
from hydra.errors import OverrideParseException

from fgnn.errors import SettingError
from fgnn.experiment.config.composer import Composer
from fgnn.experiment.config.ignored import BLANK_CHOICES
from fgnn.experiment.config.spelling import hydra_literal
from fgnn.experiment.config.stacks import normalize_stack
from fgnn.results.settings import RUNTIME_KEYS, Config

MAX_RUNS = 100_000

Grid = dict[str, list[str]]  # for each key, one override line for each of its values


def expand(sweep: Config, arguments: list[str], composer: Composer) -> Iterator[list[str]]:
    """Yield the override lines of each run of a sweep.

    A value on the command line replaces that axis. A choice of parts also narrows: where some
    grids list a dataset or an attack, only they run it. Controls keep their own models, weights
    and transforms, and a defence that they name.

    Args:
        sweep: The keys of `hydra.sweeper`. All its `grids` and `controls` share its `params`,
            and each grid is crossed with one item from each of its `factors`.
        arguments: The overrides on the command line, without Hydra's own.
        composer: Parses the overrides, and knows which keys choose a part.
    """

    def read(axes: Config) -> Grid:
        return dict(_axis(key, _read_axis(key, value, composer)) for key, value in axes.items())

    shared = read(sweep["params"])
    factors = [sweep["grids"] or [{}], *sweep.get("factors", {}).values()]
    grids = [
        reduce(or_, items, shared.copy()) for items in product(*(map(read, x) for x in factors))
    ]
    own = "model.checkpoint", "model.transform"
    shared = {key: x for key, x in shared.items() if key not in own}
    controls = [shared | read(axes) for axes in sweep["controls"]]
    given = dict(_axis(x.key_or_group, [x]) for x in map(composer.parse, arguments))
    for key, lines in given.items():
        changed = grids + [x for x in controls if key != "defense" or key not in x]
        if key in ("model", *own):
            changed = grids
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


def _axis(key: str, overrides: list[Override]) -> tuple[str, list[str]]:
    """An axis's key, without a + or ~, and one line for each of its distinct values."""
    lines = list(dict.fromkeys(normalize_stack(line) for x in overrides for line in _lines(x)))
    if not lines:
        raise SettingError(f"The axis {key} has no values: give at least one.")
    if len(lines) > 1 and key.lstrip("+").partition(".")[0] in RUNTIME_KEYS:
        raise SettingError(
            f"{key}={','.join(x.partition('=')[2] for x in lines)}: {key} is no part of a run's "
            "identity, so it cannot be an axis. Sweep once for each value, each with its own "
            "output_dir."
        )
    return overrides[0].key_or_group, lines


def _lines(override: Override) -> list[str]:
    if not override.is_sweep_override():
        return [str(override.input_line)]
    if not override.is_discrete_sweep():
        raise SettingError(f"{override.input_line} is no list of values: give a,b,c or range(…).")
    values = list(islice(override.sweep_string_iterator(), MAX_RUNS + 1))
    if override.is_range_sweep():  # 3 · 0.05 is 0.15000000000000002, which would be another run
        values = [f"{float(value):.12g}" if "." in value else value for value in values]
    lines = [f"{override.get_key_element()}={value}" for value in values]
    is_glob = override.value_type == ValueType.GLOB_CHOICE_SWEEP  # it means the complete choices
    return [x for x in lines if not is_glob or x not in BLANK_CHOICES.values()]


def _read_axis(key: str, values: object, composer: Composer) -> list[Override]:
    """Parse an axis of a sweep file: a text as on the command line, or a list of its values."""

    def item(value: object) -> Override:
        if isinstance(value, str):
            with suppress(OverrideParseException):
                typed = composer.parse(f"{key}={value}")
                if typed.value_type != ValueType.SIMPLE_CHOICE_SWEEP:
                    return typed
        return composer.parse(f"{key}={hydra_literal(value)}")

    if isinstance(values, str):
        return [composer.parse(f"{key}={values}")]
    return list(map(item, values if isinstance(values, list) else [values]))
