import pytest
import torch
from torch_geometric.nn.conv.gcn_conv import gcn_norm
from torch_geometric.utils import to_dense_adj

from fgnn import Graph
from fgnn.errors import SettingError
from fgnn.graph import Pattern


def test_normalisation_matches_pyg(small):
    edge_index, weight = gcn_norm(small.graph.edge_index, num_nodes=200)
    expected = to_dense_adj(edge_index, edge_attr=weight)[0]
    torch.testing.assert_close(small.graph.normalised.to_dense(), expected)


def test_a_changed_graph_never_meets_a_stale_normalisation(small):
    assert len(small.graph.normalised.values) > 200
    empty = small.graph.with_weights(torch.zeros(small.graph.edge_index.shape[1]))
    torch.testing.assert_close(empty.normalised.to_dense(), torch.eye(200))


def test_a_look_without_gradients_does_not_mask_them_later(small):
    graph = small.graph.with_weights(small.graph.adjacency.values.clone().requires_grad_())
    with torch.no_grad():
        assert not graph.normalised.values.requires_grad
    assert graph.normalised.values.requires_grad


@pytest.mark.parametrize(
    ("edges", "weight", "message"),
    [
        ([[0], [3]], None, "node 3"),
        ([[-1], [0]], None, "node -1"),
        ([[0.0], [1.0]], None, "integers"),
        ([[0, 1]], None, "shape"),
        ([[0], [1]], [1.0, 1.0], "one weight for each"),
        ([[0], [1]], [-1.0], "negative"),
    ],
)
def test_malformed_edges_are_refused(edges, weight, message):
    with pytest.raises(SettingError, match=message):
        Graph.from_edges(torch.ones(3, 2), torch.tensor(edges), weight and torch.tensor(weight))


def test_a_sparse_feature_outside_its_matrix_is_refused():
    x = torch.sparse_coo_tensor([[0], [9]], [1.0], (2, 8), check_invariants=False)
    with pytest.raises(SettingError, match="outside"):
        Graph.from_edges(x, torch.tensor([[0], [1]]))


def test_integer_features_do_not_truncate_the_weights():
    x = torch.eye(2, dtype=torch.long).to_sparse()
    graph = Graph.from_edges(x, torch.tensor([[0], [1]]), torch.tensor([0.5]))
    assert graph.adjacency.values.tolist() == [0.5]


@pytest.mark.parametrize("width", [11, 2**14, 2**17])
@pytest.mark.parametrize("entries", [0, 1, 300, 20_000])
def test_entries_and_their_transpose_are_in_the_order_of_a_stable_sort(entries, width):
    row, col = torch.randint(7, (entries,)), torch.randint(width, (entries,))
    pattern, order = Pattern.sort(row, col, (7, width))
    assert torch.equal(order, (row * width + col).argsort(stable=True))
    assert torch.equal(pattern.transposed[1], (pattern.col * 7 + pattern.row).argsort(stable=True))


@pytest.mark.parametrize("counts", [(0, 0), (0, 5), (40, 0), (40, 25)])
def test_merging_two_patterns_equals_sorting_their_entries(counts):
    first, second = (Pattern.sort(*torch.randint(6, (2, x)), (6, 6))[0] for x in counts)
    row, col = torch.cat([first.row, second.row]), torch.cat([first.col, second.col])
    assert torch.equal(first.merged(second)[1], Pattern.sort(row, col, (6, 6))[1])


def test_a_graph_can_be_built_under_torch_func():
    def total(weights):
        graph = Graph.from_edges(torch.ones(3, 1), torch.tensor([[2, 0], [1, 1]]), weights)
        return graph.adjacency.with_loops().values @ torch.arange(5.0)

    assert torch.func.grad(total)(torch.ones(2)).tolist() == [3, 1]
