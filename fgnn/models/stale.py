"""Find where a user's module keeps a graph that it has seen, as `GCNConv(cached=True)` does.

Such a module ignores an attacked graph, which looks exactly like perfect robustness. Caches have
no fixed names, so they are found by trials on copies of the module.
"""

from contextlib import suppress
from typing import Any

import torch
from torch import nn

from fgnn.errors import SettingError
from fgnn.foreign import attributes_of, copy_of, digest
from fgnn.graph import Graph
from fgnn.models.probes import is_same, rewired, trial_output

Place = tuple[str, str]  # a submodule's name, and that of its attribute
Caches = dict[Place, Any]  # what each holds while it is empty

_PYG_CACHES = ("_cached_edge_index", "_cached_adj_t", "_cached_x", "_cached_h")
_ABSENT = Ellipsis  # for a cache that does not exist while it is empty


@torch.no_grad()
def find_caches(module: nn.Module, graph: Graph) -> Caches:
    """The attributes to clear, so that no call of `module` depends on an earlier graph.

    Raises a `SettingError` if clearing attributes is not enough.
    """
    graph = graph.clone()  # an attack still needs gradients through what its own graph derives
    other = rewired(graph).with_features(graph.dense_x.roll(1, 0))
    caches: Caches = {place: None for place in _attributes(module) if place[1] in _PYG_CACHES}
    caches |= _filled(_cleared(module, caches), graph)
    empty = _cleared(module, caches)

    blank = _attributes(copy_of(empty))
    before, first, second = _digests(empty), *(_after(empty, x) for x in (graph, other))
    changed = {x: blank.get(x, _ABSENT) for x in first if first[x] != before.get(x, "absent")}
    of_graph = {x: value for x, value in changed.items() if first[x] != second.get(x)}
    # What is filled alike on every graph may be a lazy weight, or a flag that guards the cache.
    for found in (of_graph, changed):
        if _forgets(empty, found | caches, graph, other):
            return found | caches
    raise SettingError(
        f"{type(module).__name__} keeps the first graph that it sees, so it would seem perfectly "
        "robust. Let its forward derive everything from its arguments."
    )


def clear_caches(module: nn.Module, caches: Caches) -> None:
    for (path, name), blank in caches.items():
        layer = module.get_submodule(path)
        if blank is not _ABSENT:
            setattr(layer, name, blank if blank is None else copy_of(blank))
        elif hasattr(layer, name):
            with suppress(AttributeError):  # the class's own default
                delattr(layer, name)


def _filled(module: nn.Module, graph: Graph) -> Caches:
    """The caches of a module that has been used: emptied, they fill again with the same output."""
    attributes, expected = _attributes(module), trial_output(copy_of(module), graph)

    def refills(place: Place, emptied: Caches) -> bool:
        trial = _cleared(module, emptied)
        with suppress(Exception):  # the module needs that attribute
            is_unharmed = is_same(trial_output(trial, graph), expected)
            return is_unharmed and bool(_arrays_in(_attributes(trial).get(place)))
        return False

    caches: Caches = {}
    for place, value in attributes.items():
        if _arrays_in(value):
            blank = type(value)() if type(value) in (dict, list) else None
            flags = [x for x in attributes if x[0] == place[0] and isinstance(attributes[x], bool)]
            ways: list[Caches] = [{place: blank}, {place: _ABSENT}]
            ways += [{place: blank, flag: not attributes[flag]} for flag in flags]
            caches |= next((way for way in ways if refills(place, way)), {})
    return caches


def _forgets(empty: nn.Module, caches: Caches, first: Graph, second: Graph) -> bool:
    """Whether the output on the `second` graph is the same after a call on the `first`."""
    outputs = []
    for earlier in (first, second, second):
        trial_output(trial := copy_of(empty), earlier)
        clear_caches(trial, caches)
        try:
            outputs.append(trial_output(trial, second))
        except Exception:  # a flag still says that the cache is full
            return False
    is_random = not is_same(outputs[1], outputs[2])  # from a generator that no seed reaches
    return is_random or is_same(outputs[0], outputs[1])


def _cleared(module: nn.Module, caches: Caches) -> nn.Module:
    trial = copy_of(module)
    clear_caches(trial, caches)
    return trial


def _after(module: nn.Module, graph: Graph) -> dict[Place, str | None]:
    trial_output(trial := copy_of(module), graph)
    return _digests(trial)


def _digests(module: nn.Module) -> dict[Place, str | None]:
    return {place: digest(x) for place, x in _attributes(module).items()}


def _attributes(module: nn.Module) -> dict[Place, Any]:
    """Of all layers but PyTorch's and fgnn's, which keep no graph."""
    return {
        (path, name): value
        for path, layer in module.named_modules()
        if not type(layer).__module__.startswith(("torch.", "fgnn."))
        for name, value in attributes_of(layer).items()
    }


def _arrays_in(value: Any, depth: int = 3) -> list[Any]:
    """The tensors, arrays and sparse matrices in `value`, or in its items or attributes."""
    if isinstance(getattr(value, "shape", None), tuple):
        return [value]
    if depth == 0 or callable(value):
        return []
    items = value if isinstance(value, dict | list | tuple) else getattr(value, "__dict__", {})
    inside = items.values() if isinstance(items, dict) else items
    return [array for item in inside for array in _arrays_in(item, depth - 1)]
