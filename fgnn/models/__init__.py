"""Classifiers of nodes or graphs, built with `in_channels` and `out_channels` as in PyG."""

from fgnn.models.base import GraphModel, logits_of
from fgnn.models.continuous import ContinuousModel
from fgnn.models.fallback import FallbackMLP
from fgnn.models.fractional import FractionalGNN
from fgnn.models.gat import GAT
from fgnn.models.gcn import GCN
from fgnn.models.gin import GIN
from fgnn.models.gprgnn import APPNP, GPRGNN
from fgnn.models.grand import GRAND
from fgnn.models.graphbel import GraphBel
from fgnn.models.graphcon import GraphCON
from fgnn.models.mlp import MLP
from fgnn.models.pooled import GraphClassifier, Pooled
from fgnn.models.rgcn import RGCN
from fgnn.models.rung import RUNG, RobustAggregation
from fgnn.models.sage import GraphSAGE
from fgnn.models.sgformer import SGFormer
from fgnn.models.sign import SIGN
from fgnn.models.soft_median import SoftMedianGDC
from fgnn.models.st_sparse import STSparseGCN
from fgnn.models.taught_mlp import TaughtMLP

__all__ = [
    "APPNP",
    "GAT",
    "GCN",
    "GIN",
    "GPRGNN",
    "GRAND",
    "MLP",
    "RGCN",
    "RUNG",
    "SIGN",
    "ContinuousModel",
    "FallbackMLP",
    "FractionalGNN",
    "GraphBel",
    "GraphCON",
    "GraphClassifier",
    "GraphModel",
    "GraphSAGE",
    "Pooled",
    "RobustAggregation",
    "SGFormer",
    "STSparseGCN",
    "SoftMedianGDC",
    "TaughtMLP",
    "logits_of",
]
