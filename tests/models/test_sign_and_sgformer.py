"""SIGN and SGFormer against PyG's."""

import torch
from torch_geometric import nn as pyg
from torch_geometric import transforms
from torch_geometric.data import Data

from fgnn.models import SIGN, SGFormer


def test_sign_is_a_perceptron_on_pygs_precomputed_features(small):
    graph, model = small.graph, SIGN(128, 4, hidden=5, hops=3).eval()
    data = transforms.AddSelfLoops()(Data(graph.dense_x, graph.edge_index))
    data = transforms.SIGN(3)(data)
    powers = data.x, data.x1, data.x2, data.x3
    branches = [x @ theta for x, theta in zip(powers, model.theta.weight.chunk(4, 1), strict=True)]
    last = model.classify[-1]
    expected = (torch.cat(branches, 1) + model.bias).relu() @ last.weight + last.bias
    torch.testing.assert_close(model.logits(graph), expected)


def test_sgformer_is_pygs(small):
    graph, ours = small.graph, SGFormer(128, 4, hidden=8, graph_weight=0.3)
    theirs = pyg.SGFormer(128, 8, 4, trans_num_layers=1, gnn_num_layers=2, graph_weight=0.3)
    for weight in ours.parameters():
        weight.data.normal_()
    ours.logits(graph)  # moves the batch norms' statistics
    attention, gcn = theirs.trans_conv, theirs.graph_conv
    own = ours.attention[2]
    linear = [(ours.attention[0], attention.fcs[0]), (ours.encode[0], gcn.fcs[0])]
    linear += [(own.query, attention.attns[0].q), (own.key, attention.attns[0].k)]
    linear += [(own.value, attention.attns[0].v), (ours.classify, theirs.fc)]
    for source, target in linear:
        target.weight.data, target.bias = source.weight.data.T, source.bias
    for source, target in zip(ours.layers, gcn.convs, strict=True):
        target.lin.weight.data, target.bias = source.linear.weight.data.T, source.bias
    activations = [ours.attention[1], ours.attention[3], ours.encode[1], *ours.activations]
    for source, target in zip(activations, [*attention.bns, *gcn.bns], strict=True):
        target.load_state_dict(source[0].state_dict())
    expected = theirs.eval()(graph.dense_x, graph.edge_index, torch.zeros(200, dtype=torch.long))
    found = ours.eval().logits(graph).log_softmax(1)
    torch.testing.assert_close(found, expected, rtol=1e-4, atol=1e-3)
