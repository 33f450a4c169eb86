"""`fgnn.load_dataset`."""

import pkgutil
from typing import Any

import yaml
from torch_geometric.data import Data

from fgnn.data.convert import to_data
from fgnn.errors import SettingError, check_choice
from fgnn.storage import ROOT


def load_dataset(name: str, **settings: Any) -> Data:
    """The graph of `dataset=NAME`, with `x`, `edge_index`, `y` and the three masks.

        fgnn.load_dataset("cora")
        fgnn.load_dataset("synthetic", nodes=500)
        fgnn.load_dataset("files", path="my_graph")

    Args:
        name: One of the command line's datasets. A published one downloads at first use.
        **settings: Its keys, such as `split_seed`.
    """
    files = {path.stem: path for path in sorted((ROOT / "conf/dataset").glob("*.yaml"))}
    check_choice("name", name, files)
    defaults = yaml.safe_load(files[name].read_bytes())
    defaults = defaults.get("dataset", defaults)  # some files also set how to train
    load = pkgutil.resolve_name(defaults.pop("_target_"))
    del defaults["name"]
    for key in settings if name != "pyg" else ():  # PyG's classes have arguments of their own
        check_choice("setting", key, defaults)
    for key in [x for x in defaults if defaults[x] == "???" and x not in settings]:
        raise SettingError(f"load_dataset({name!r}) needs the argument {key}.")
    return to_data(load(**(defaults | settings)))
