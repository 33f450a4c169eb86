"""GPR-GAE (Lee and Park, 2025): an autoencoder that weighs the edges before any classifier."""

import math
from copy import deepcopy
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import elu, mse_loss, softplus

from fgnn import kernels
from fgnn.console import progress
from fgnn.defenses.base import Defense
from fgnn.errors import DivergedError, NotApplicableError, SettingError, check_integer, check_number
from fgnn.graph import Graph, SparseMatrix
from fgnn.graph.pairs import pair_keys
from fgnn.models import MLP, GraphModel, logits_of
from fgnn.models.base import Wrapper, loss_of
from fgnn.models.dropout import Dropout
from fgnn.models.layers import Linear
from fgnn.tasks.examples import Examples
from fgnn.training.loop import History
from fgnn.training.settings import Training

# The authors' training: false edges for each real one, the share of both that the encoder does not
# see, the largest random weight, and the factor of the loss on a pair's two directions.
FALSE, MASKED, HEAVIEST, SYMMETRY = 0.75, 0.2, 3, 0.2
LR, WEIGHT_DECAY = 0.01, 1e-4
SETTLED = 1e-4  # purification stops when the weights' sum moves by no more than this share
VALIDATE_EVERY, VALIDATION_FALSE = 10, 0.15  # epochs, and false edges for each real one
FEWEST = 50  # draws of false edges, so that a small graph gets some
LEAST_DEGREE = 1e-6  # without self-loops a degree can be 0


@dataclass(frozen=True)
class GPRGAE(Defense):
    """Self-supervised purification (Lee and Park, ICML 2025).

    The classifier is trained as usual. Apart from it, an `Autoencoder` learns to tell the training
    graph's edges from random ones. At test time its scores become the edges' weights.

    The authors replace each weight by the score, so a candidate edge of weight near 0 acts as a
    whole one and a gradient attack is misled. Here the score multiplies the weight, which is the
    same on an unweighted graph.

    Attributes:
        width: Of each filter. The scorer's hidden layer is four times as wide, so the time grows
            with the square.
        hops: The highest power of the adjacency.
        dropout: On the autoencoder's input features.
        epochs: Of the autoencoder's training.
        steps: The most rounds of purification.
        features: How many each node has. fgnn takes that from the graph.
    """

    gives_weights = True

    width: int = 128
    hops: int = 7
    dropout: float = 0.7
    epochs: int = 2000
    steps: int = 5
    features: int | None = None

    def __post_init__(self) -> None:
        check_integer("width", self.width, 1)
        check_integer("hops", self.hops, 1, 100)
        check_number("dropout", self.dropout, 0, 1, below=True)
        check_integer("epochs", self.epochs, 1)
        check_integer("steps", self.steps, 1, 100)

    def resolve_settings(self, clean: Graph) -> dict[str, Any]:
        if self.features not in (None, clean.num_features):
            raise SettingError(
                f"features={self.features} is not allowed: the graph has {clean.num_features}. "
                "Leave it out."
            )
        return {"features": clean.num_features}

    def check(self, graph: Graph) -> None:
        graph.require_undirected("GPRGAE()", "Use Jaccard() or GNNGuard()")

    def check_model(self, model: nn.Module, graph: Graph, training_nodes: int) -> None:
        if isinstance(model, MLP):
            raise NotApplicableError("GPRGAE() purifies the edges, and an MLP reads none.")

    def wrap(self, model: nn.Module) -> nn.Module:
        if self.features is None:
            raise SettingError("Give GPRGAE() the number of `features`, or give it to fgnn.train.")
        autoencoder = Autoencoder(self.features, self.width, self.hops, self.dropout)
        return Purified(model, autoencoder, self.steps)

    def fit(
        self, model: nn.Module, training: Examples, validation: Examples, settings: Training
    ) -> History | None:
        history = super().fit(model, training, validation, settings)
        purified = next(x for x in model.modules() if isinstance(x, Purified))
        purified.learn(training.graph, validation.graph, self.epochs)
        return history


class Autoencoder(nn.Module):
    """Scores node pairs. With H = XW + b and Ã = D^(-1/2) A D^(-1/2), which has no self-loops,

        z = [H, Σ_{m≤1} γ_1m Ã^m H, …, Σ_{m≤K} γ_Km Ã^m H]
        logit(i → j) = MLP(ELU([z_i, z_j]))

    The MLP's first layer has a part for each end, and is computed for each node and not each pair.
    """

    def __init__(self, in_channels: int, width: int, hops: int, dropout: float) -> None:
        super().__init__()
        code, hidden = (hops + 1) * width, 4 * width
        self.embed = nn.Sequential(Dropout(dropout), Linear(in_channels, width))
        gamma = torch.empty(hops + 1, hops + 1).uniform_(-1, 1).tril()[1:]
        self.gamma = nn.Parameter(gamma / gamma.abs().sum(1, keepdim=True))
        bound = 1 / math.sqrt(2 * code)
        self.source = Linear(code, hidden, bound=bound)
        self.target = Linear(code, hidden, bias=False, bound=bound)
        self.score = Linear(hidden, 1)

    def forward(self, h: Tensor, adjacency: SparseMatrix, pairs: Tensor) -> Tensor:
        """Logits [2, pairs] for `pairs` [2, pairs] and their reverses, from `h` = `embed`(X)."""
        z = elu(self.encode(h, adjacency))
        source, target = self.source(z), self.target(z)
        directions = pairs, pairs.flip(0)
        both = (source.index_select(0, i) + target.index_select(0, j) for i, j in directions)
        return torch.stack([self.score(elu(x)).squeeze(1) for x in both])

    def encode(self, h: Tensor, adjacency: SparseMatrix) -> Tensor:
        """The codes z, [nodes, (hops + 1) · width]."""
        pattern, weights = adjacency.pattern, adjacency.values
        scale = pattern.sum_rows(weights).clamp(min=LEAST_DEGREE).rsqrt()
        matrix = adjacency.with_values(scale[pattern.row] * weights * scale[pattern.col])
        powers = [h]
        for _ in range(len(self.gamma)):
            powers.append(kernels.aggregate(matrix, powers[-1]))
        filters = torch.tensordot(self.gamma.tril(1), torch.stack(powers), 1)
        return torch.cat([h, *filters], dim=1)


class Purified(Wrapper):
    """A `model` behind an autoencoder. Until that is trained, it gets each graph as it is."""

    def __init__(self, model: nn.Module, autoencoder: Autoencoder, steps: int) -> None:
        super().__init__()
        self.model, self.autoencoder, self.steps = model, autoencoder, steps
        self._purifies = False

    def logits(self, graph: Graph, nodes: Tensor | None = None) -> Tensor:
        return logits_of(self.model, self.purify(graph), nodes)

    def loss(self, graph: Graph, nodes: Tensor, labels: Tensor) -> Tensor:
        return loss_of(self.model, self.purify(graph), nodes, labels)

    def purify(self, graph: Graph) -> Graph:
        """The same edges, each with its weight times the mean score of its two directions."""
        if not self._purifies:
            return graph
        h, given = self.autoencoder.embed(graph.x), graph.adjacency
        pairs, places = _pairs_of(given)
        adjacency = given
        for _ in range(self.steps):
            scores = self.autoencoder(h, adjacency, pairs).sigmoid().mean(0)
            before, adjacency = adjacency.values.sum(), self.reweigh(given, scores[places])
            if (adjacency.values.sum() - before).abs() <= SETTLED * before:
                break
        return graph.with_adjacency(adjacency)

    def reweigh(self, given: SparseMatrix, scores: Tensor) -> SparseMatrix:
        return given.with_values(given.values * scores)

    def learn(self, training: Graph, validation: Graph, epochs: int) -> None:
        """Train the autoencoder, keep its best epoch on the `validation` graph, and turn it on."""
        autoencoder, best = self.autoencoder, -math.inf
        optimizer = torch.optim.Adam(autoencoder.parameters(), LR, weight_decay=WEIGHT_DECAY)
        trial = _with_false_edges(validation, VALIDATION_FALSE)
        with progress("Training GPR-GAE", epochs) as advance:
            for epoch in range(1, epochs + 1):
                optimizer.zero_grad()
                torch.autograd.backward(reconstruction_loss(autoencoder.train(), training))
                optimizer.step()
                if epoch % VALIDATE_EVERY and epoch < epochs:
                    continue
                if (quality := _quality(autoencoder.eval(), validation, *trial)) > best:
                    best, kept = quality, deepcopy(autoencoder.state_dict())
                advance(epoch, f"epoch {epoch}, AUC + average precision {quality:.3f}")
        autoencoder.load_state_dict(kept)
        self._purifies = True

    # The switch is saved with the weights. As a buffer, each epoch would wait for the device.
    def get_extra_state(self) -> Tensor:
        return torch.tensor(self._purifies)

    def set_extra_state(self, state: Tensor) -> None:
        self._purifies = bool(state)

    def unused_settings(self) -> list[str]:
        return self.model.unused_settings() if isinstance(self.model, GraphModel) else []

    def diagnostics(self) -> dict[str, Tensor]:
        return self.model.diagnostics() if isinstance(self.model, GraphModel) else {}


def _pairs_of(adjacency: SparseMatrix) -> tuple[Tensor, Tensor]:
    """Its unordered pairs [2, pairs], and each entry's place among them."""
    n, pattern = adjacency.shape[0], adjacency.pattern
    keys, places = pair_keys(torch.stack([pattern.row, pattern.col]), n).unique(return_inverse=True)
    return torch.stack([keys // n, keys % n]), places


def reconstruction_loss(autoencoder: Autoencoder, graph: Graph) -> Tensor:
    """The cross-entropy of real and of false edges, which the encoder sees mixed and in part."""
    pairs, real = _with_false_edges(graph, FALSE)
    seen = pairs[:, torch.rand(pairs.shape[1], device=graph.device) >= MASKED]
    weights = torch.empty(seen.shape[1], device=graph.device).uniform_(1, HEAVIEST)
    noisy = Graph.undirected(graph.x, seen, weights)
    logits = autoencoder(autoencoder.embed(graph.x), noisy.adjacency, pairs)
    entropy = softplus(-logits[:, :real]).mean() + softplus(logits[:, real:]).mean()
    return entropy + SYMMETRY * mse_loss(*logits.sigmoid())


def _with_false_edges(graph: Graph, share: float) -> tuple[Tensor, int]:
    """Its edges and then about that `share` of random other pairs, and how many are real."""
    n, real = graph.num_nodes, graph.pairs
    drawn = torch.randint(n, (2, max(FEWEST, round(share * real.shape[1]))), device=graph.device)
    keys = graph.keys(drawn[:, drawn[0] != drawn[1]]).unique()
    keys = keys[~torch.isin(keys, graph.keys(real))]
    if not (len(keys) and real.shape[1]):
        raise NotApplicableError(
            "GPRGAE() learns to tell edges from other pairs of nodes, and the graph that it trains "
            "on has next to none of one kind. Use another defence."
        )
    return torch.cat([real, torch.stack([keys // n, keys % n])], dim=1), real.shape[1]


@torch.no_grad()
def _quality(autoencoder: Autoencoder, graph: Graph, pairs: Tensor, real: int) -> float:
    """The ROC AUC plus the average precision with which it finds the first `real` of `pairs`."""
    noisy = Graph.undirected(graph.x, pairs)
    logits = autoencoder(autoencoder.embed(graph.x), noisy.adjacency, pairs).mean(0).cpu()
    if not logits.isfinite().all():
        raise DivergedError("The scores of GPR-GAE are not finite.")
    from sklearn.metrics import average_precision_score, roc_auc_score  # slow to import

    is_real = torch.arange(len(logits)) < real
    return float(roc_auc_score(is_real, logits) + average_precision_score(is_real, logits))
