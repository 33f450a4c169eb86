"""`fgnn.load_dataset`."""

import pkgutil
from typing import Any

from fgnn.data.collection import to_list
from fgnn.data.convert import to_data
from fgnn.defaults import defaults_of
from fgnn.errors import SettingError, check_choice
from fgnn.results.settings import shipped_file
from fgnn.storage import ROOT


def load_dataset(name: str, **settings: Any) -> Any:
    """The graph of `dataset=NAME`, with `x`, `edge_index`, `y` and the three masks.

    A set of graphs, such as `mutag`, is a list of `Data` with one `y` each, for `fgnn.holdout`.

        fgnn.load_dataset("cora")
        fgnn.load_dataset("synthetic", nodes=500)
        fgnn.load_dataset("files", path="my_graph")

    Args:
        name: One of the command line's datasets. A published one downloads at first use.
        **settings: Its keys, such as `split_seed`.
    """
    check_choice("name", name, sorted(x.stem for x in (ROOT / "conf/dataset").glob("*.yaml")))
    sections = shipped_file("dataset", name)
    target = sections["dataset"].pop("_target_")
    defaults = defaults_of(target) | sections["dataset"]
    del defaults["name"]
    for key in settings if name != "pyg" else ():  # PyG's classes have arguments of their own
        check_choice("setting", key, defaults)
    if missing := [x for x in defaults if defaults[x] == "???" and x not in settings]:
        raise SettingError(f"load_dataset({name!r}) needs the argument {missing[0]}.")
    dataset = pkgutil.resolve_name(target)(**(defaults | settings))
    if dataset.has_graphs:
        if "split_seed" in settings:
            raise SettingError("A list of graphs has no split. Give the seed to fgnn.holdout.")
        return to_list(dataset.graph, dataset.labels, dataset.generated)
    data = to_data(dataset)
    data.metric = sections.get("metric")  # where accuracy says little
    return data
