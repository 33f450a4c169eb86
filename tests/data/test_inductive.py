from dataclasses import replace

import numpy as np
import pytest
import torch

from fgnn.data import inductive, published, sources
from fgnn.data.dataset import UNLABELLED
from fgnn.data.splits import stratified_split
from fgnn.errors import SettingError
from fgnn.graph.features import Shifted, dense, feature_box
from fgnn.tasks.examples import examples_of


def test_arctan_is_the_formula_whether_the_features_are_sparse_or_dense(small):
    x = small.graph.dense_x.double().numpy()
    expected = torch.from_numpy(2 / np.pi * np.arctan((x - x.mean()) / x.std())).float()
    assert isinstance(inductive.arctan(small.graph.x), Shifted)
    for form in (small.graph.x, small.graph.dense_x):
        torch.testing.assert_close(dense(inductive.arctan(form)), expected)
    assert not inductive.arctan(torch.ones(3, 2)).any()


def test_test_nodes_come_equally_from_three_bands_and_ties_go_by_index():
    degrees = torch.arange(1000) // 400  # so sorted by index
    split = inductive.degree_split(torch.arange(1000), degrees, 0)
    assert [len(part) for part in vars(split).values()] == [600, 100, 300]
    assert np.histogram(split.test, [0, 50, 335, 620, 905, 1000])[0].tolist() == [
        0,
        100,
        100,
        100,
        0,
    ]
    assert split.train.min() < 50 < 905 < split.train.max()
    assert not torch.equal(split.test, inductive.degree_split(torch.arange(1000), degrees, 1).test)


def test_a_users_split_is_kept_and_unlabelled_nodes_join_no_part(small):
    assert inductive.prepare(replace(small, fixed_split=True)).split is small.split
    labels = small.labels.masked_fill(torch.arange(200) < 50, UNLABELLED)
    split = inductive.prepare(
        replace(small, labels=labels, split=stratified_split(labels, 0))
    ).split
    assert torch.cat(list(vars(split).values())).sort().values.tolist() == list(range(50, 200))


def test_too_few_nodes_for_a_split_are_refused():
    with pytest.raises(SettingError, match="no test nodes among 9"):
        inductive.degree_split(torch.arange(9), torch.ones(9), 0)


def test_training_and_validation_see_only_their_induced_graphs(small):
    data = inductive.prepare(small)
    split, whole = data.split, data.graph
    seen = split.train, torch.cat([split.train, split.val])
    examples = examples_of(whole, split, data.labels, inductive=True)
    for part, nodes, scored in zip(examples, seen, (split.train, split.val), strict=True):
        assert torch.equal(part.graph.dense_x, whole.dense_x[nodes])
        assert torch.equal(
            part.graph.adjacency.to_dense(), whole.adjacency.to_dense()[nodes][:, nodes]
        )
        assert torch.equal(nodes[part.nodes], scored)
        assert torch.equal(part.labels, data.labels[scored])


@pytest.mark.real_data
@pytest.mark.parametrize(
    ("name", "edges", "parts", "box"),
    [
        ("cora", 5278, [1624, 274, 810], (-0.0718, 0.9282)),
        ("citeseer", 4552, [1996, 335, 996], (-0.0589, 0.9411)),
        ("pubmed", 44324, [11830, 1974, 5913], None),
        ("computers", 245861, [8251, 1376, 4125], None),
    ],
)
def test_the_whole_graphs_have_their_published_sizes(name, edges, parts, box):
    data = inductive.prepare(published.load_whole(name))
    assert data.graph.pairs.shape[1] == edges
    assert [len(part) for part in vars(data.split).values()] == parts
    assert box is None or feature_box(data.graph.x) == pytest.approx(box, abs=1e-4)


def test_a_file_is_also_accepted_by_its_git_blob_id(monkeypatch, tmp_path):
    path = tmp_path / sources.COMPUTERS
    path.parent.mkdir()
    path.write_bytes(b"hello\n")
    monkeypatch.setenv("FGNN_DATA", str(tmp_path))
    # What `git hash-object` gives for this content.
    monkeypatch.setitem(
        sources.BLOB_IDS, sources.COMPUTERS, "ce013625030ba8dba906f756967f9e9ca394464a"
    )
    assert sources.find(sources.COMPUTERS) == path
