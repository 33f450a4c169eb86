"""The contract of a defence that cleans the graph."""

from fgnn.graph import Graph


class GraphFilter:
    """It is applied to every graph that the victim meets, and sees no label."""

    gives_weights = False  # if so, it has no effect on a model that ignores edge weights

    def check(self, graph: Graph) -> None:
        """Raise a `SettingError`, before any long work, if it cannot run on `graph`."""

    def __call__(self, graph: Graph) -> Graph:
        raise NotImplementedError
