"""Keep the names of earlier releases working, after their modules have moved or been renamed."""

import sys
from importlib import import_module
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any, ClassVar

# Each former module of fgnn, and the modules that now hold its names.
MOVED = {
    "attacks.mount": "attacks.run",
    "defenses.similarity": "data.similarity",
    "experiment.bound": "evaluation.bound",  # these two are named in conf/, and hashed into run ids
    "experiment.protocols": "evaluation.protocols",
    "experiment.runtime": "evaluation.runtime",
    "experiment.steps": "evaluation.steps",
    "experiment.settings": "results.settings",
    "experiment.store": "results.store",
    "features": "graph.features",
    "neighbourhood": "graph.neighbourhood",
    "report.audit.evidence": "analysis.audit",
    "report.audit.frontier": "analysis.frontier",
    "report.collect": "results.collect",
    "report.manifests": "results.manifests",
    "report.read_csv": "results.read_csv",
    "report.runs": "results.runs",
    "report.search": "analysis.selection report.sections.winners",
    "report.write_csv": "results.write_csv",
    "sparse": "graph.sparse",
}
# The names in those modules that have changed.
RENAMED = {"CIRCUMSTANCES": "RUNTIME_KEYS", "mount": "run_attack"}


class _MovedModules:
    """An import hook, which Python asks only for modules that have no file."""

    def find_spec(self, name: str, *_: object) -> ModuleSpec | None:
        package, _dot, module = name.partition(".")
        loader: Any = self
        return ModuleSpec(name, loader) if package == "fgnn" and module in MOVED else None

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        for home in MOVED[module.__name__.removeprefix("fgnn.")].split():
            names = vars(import_module(f"fgnn.{home}"))
            vars(module).update({key: x for key, x in names.items() if not key.startswith("__")})
            vars(module).update({old: names[new] for old, new in RENAMED.items() if new in names})


def install() -> None:
    hook: Any = _MovedModules()
    sys.meta_path.append(hook)


class RenamedMembers:
    """A base class whose members can be called, and overridden, under their former names too."""

    former_names: ClassVar[dict[str, str]] = {}  # former → current

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        for former, current in cls.former_names.items():
            for given, other in ((former, current), (current, former)):
                if given in vars(cls):
                    setattr(cls, other, vars(cls)[given])
