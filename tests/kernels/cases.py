"""Seeded cases on which every tuned path must match the portable one."""

import torch

from fgnn.graph import SparseMatrix
from fgnn.kernels import portable

# width, heads, head_dim
SIZES = [(64, 4, 4), (7, 3, 5), (1, 1, 1)]
GRAPHS = ["plain", "weighted", "hub", "one node", "no edges", "extreme scores"]
OPERATIONS = ["aggregate", "aggregate heads", "diffuse", "beltrami"]


def draw_adjacency(kind, nodes, dtype):
    """Directed, with empty rows, self-loops and repeated edges."""
    edges = {"no edges": 0, "one node": 1}.get(kind, 3 * nodes)
    row, col = torch.randint(max(1, nodes - 2), (edges,)), torch.randint(nodes, (edges,))
    if kind == "hub":
        row[: edges * 2 // 3], col[edges // 3 :] = 0, 1
    weight = torch.ones(edges, dtype=dtype)
    if kind in ("weighted", "extreme scores"):
        weight = torch.tensor([0, 0, 1e-6, 0.1, 0.3, 1, 2.5], dtype=dtype)[
            torch.randint(7, (edges,))
        ]
        weight[row == 0] = 0
    return SparseMatrix.from_entries(row, col, weight, (nodes, nodes))


def evaluate(path, operation, kind, sizes, seed, nodes, dtype, device):
    """The operation's values, and the gradients of all its inputs."""
    torch.default_generator.manual_seed(seed)
    (width, heads, dim), nodes = sizes, 1 if kind == "one node" else nodes
    adjacency = draw_adjacency(kind, nodes, dtype).to(torch.device(device))
    x, weight, bias, gate = (
        torch.randn(shape, dtype=dtype)
        for shape in [(nodes, width), (2 * heads * dim, width), (2 * heads * dim,), ()]
    )
    weight = weight / width**0.5
    if kind == "extreme scores":  # thousands apart, and exact in any order of summation
        x, weight, bias = x.round(), (2 * weight * width**0.5).round(), (20 * bias).round()
    inputs = [adjacency.values, x, weight, bias, gate]
    if operation == "aggregate heads":
        inputs[:2] = (
            torch.randn(len(inputs[0]), heads).to(x),
            torch.randn(nodes, heads, width).to(x),
        )
    inputs = [each.to(device).requires_grad_() for each in inputs]
    adjacency = adjacency.with_values(inputs[0])
    if operation.startswith("aggregate"):
        values, inputs = [path.aggregate(adjacency, inputs[1])], inputs[:2]
    else:
        values = getattr(path, operation)(adjacency, *inputs[1:4], heads, inputs[4])
        values = list(values) if operation == "diffuse" else [values]
    loss = sum((value * torch.randn(value.shape).to(value)).sum() for value in values)
    return [*values, *torch.autograd.grad(loss, inputs)]


def assert_matches_portable(tuned, *case, nodes=30, dtype=torch.float32, device="cpu"):
    found, expected = (evaluate(path, *case, nodes, dtype, device) for path in (tuned, portable))
    tolerance = 1e-9 if dtype == torch.float64 else 3e-4
    for ours, theirs in zip(found, expected, strict=True):
        assert theirs.isfinite().all()
        scale = max([1, *theirs.abs().flatten().tolist()])
        torch.testing.assert_close(ours, theirs, rtol=0, atol=tolerance * scale)
