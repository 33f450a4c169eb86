import pytest

import fgnn
from tests.graphs.helpers import BondNet, Net


@pytest.fixture(scope="session")
def molecules():
    return fgnn.load_dataset("synthetic_graphs", graphs=120, nodes=6)


@pytest.fixture(scope="session")
def few(molecules):
    """Twelve of at most six nodes."""
    return [x for x in molecules if x.num_nodes <= 6][:12]


@pytest.fixture(scope="session")
def net(molecules):
    return fgnn.train(Net, molecules, epochs=50, monitor="val_loss")


@pytest.fixture(scope="session")
def bond_net(molecules):
    return fgnn.train(BondNet, molecules, epochs=50, monitor="val_loss")
