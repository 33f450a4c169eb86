"""Graph classifiers, trained and attacked on a GPU."""

import pytest
from torch_geometric.transforms import OneHotDegree

import fgnn
from fgnn.attacks import WorstCase
from fgnn.defenses import HashVote
from fgnn.models import GCN, GIN
from tests.graphs.helpers import Net

pytestmark = pytest.mark.gpu


@pytest.mark.parametrize(
    ("model", "defense", "transform"),
    [(GIN, None, None), (GCN, HashVote(3), None), (Net, None, OneHotDegree(9))],
)
def test_the_gpu_finds_what_the_host_finds(model, defense, transform, gpu):
    graphs = fgnn.load_dataset("synthetic_graphs", graphs=40, nodes=6)
    on_gpu = [x.clone().to(gpu) for x in graphs]
    trained = fgnn.train(model, on_gpu, epochs=2, defense=defense, transform=transform)
    assert {x.device for x in trained.parameters()} == {gpu}
    there, here = (
        fgnn.attack(trained, on_gpu[:3], WorstCase(flips=2), transform=transform, device=x)
        for x in (gpu, "cpu")
    )
    assert there.graphs.fewest_flips.equals(here.graphs.fewest_flips)
    assert {x.edge_index.device for x in there.data} == {gpu}
