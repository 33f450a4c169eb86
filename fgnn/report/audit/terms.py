"""What the words on the audit's page mean."""

from fgnn.analysis.audit import Audit
from fgnn.papers.twins import grids_of
from fgnn.report.document import Note

_TERMS = {
    "Adaptive": "made for the audited model itself, with its defence. Only such an attack can "
    "show that a model is more robust than another.",
    "Transferred": "made for the attacker's own GCN, and then applied to the model. So is a poison "
    "that was made for the trained model, and not for its training.",
    "Evasion, poisoning": "the graph is changed after the training, or before it. The threats "
    "edges, features and injection are evasion.",
    "Budget": "what the attacker may change: a share of the edges to add or remove (flips), each "
    "node's features by so much, or a number of new nodes.",
    "Worst case": "the lowest score that any attack left at one budget. A stronger attack may "
    "leave less.",
    "Points, interval": "a difference between two scores in %, and the range that the noise of "
    "training, targets and attack leaves for it. It is measurable if the interval leaves out 0.",
    "GCN, floor": "the controls: a plain graph convolutional network, and a model that reads no "
    "edge, such as an MLP.",
}
_OF_GRAPHS = {
    "Evasion, poisoning": "the graphs are changed after the training, or before it. This audit has "
    "only evasion.",
    "Budget": "what the attacker may change in each graph: so many edges to add or remove (flips), "
    "or so many nodes to give another kind.",
    "Exact": "said of a graph that the attack has turned, or on which it has tried every permitted "
    "set of changes. No attack within the budget can do more to it.",
    "worst_case": "a search on each graph, by the model's answers alone.",
}
_SCORES = {"acc": "accuracy", "balanced_acc": "balanced accuracy", "auc": "ROC AUC"}
_TWIN = "the same model with the order β = 1, an ordinary differential equation, run to the time T."
_ATTACKS = {
    "worst_case": "an ensemble of attacks on the edges, its members, whose worst result stands. It "
    "raises a flag at each sign that it may have failed.",
    "bit_flips": "an ensemble that switches some of each target's binary features.",
    "worst_shift": "an ensemble that moves the targets' features, by a share of each one's spread.",
    "worst_injection": "an ensemble that adds nodes with features like real ones, and wires them.",
    "prbcd": "flips found by gradient ascent on random blocks of node pairs (PR-BCD).",
    "pgd_gia": "injected nodes, whose features are found by gradient ascent. With homophily they "
    "also resemble their neighbours.",
    "metattack": "a poison made by greedy flips, through the training of a linear GCN.",
    "meta_pgd": "a poison made by gradient ascent through a model's whole training.",
}
MEMBERS = {
    "annealing": "a search through sets of flips, by the model's answers alone.",
    "prbcd": "gradient ascent on random blocks of node pairs.",
    "prbcd_long": "a longer gradient ascent on random blocks of node pairs.",
    "softened": "gradient ascent on a smoother copy that the model offers.",
    "polished": "annealing from the best flips so far.",
    "student": "annealing on a model that imitates it.",
    "student_polished": "annealing from the best flips against a model that imitates it.",
    "meta_transfer": "Meta-PGD on the attacker's own GCN.",
    "meta_pgd": "Meta-PGD through the model's own training.",
    "metattack": "greedy flips through the training of a linear GCN.",
    "refined": "more steps of Meta-PGD, from the best flips so far.",
    "relabel": "edges from the training nodes to the targets of another class.",
    "gradient": "steps along the model's gradient.",
    "imitation": "steps along the gradient of a linear GNN that imitates it.",
    "transfer": "steps along the gradient of the attacker's own GCN.",
    "random": "one random change.",
    "search": "trial and error by the model's answers alone, from the best changes so far.",
    "none": "no change lowered the score, as for a model that the threat does not reach.",
}


def score_name(metric: str) -> str:
    """The metric of that name in the results, in words."""
    return _SCORES.get(metric, metric)


def glossary(audits: list[Audit]) -> Note:
    """The terms that the pages of these `audits` use."""
    used = {run.settings["attack.name"] for audit in audits for run in audit.runs.run}
    terms = _TERMS | ({"Twin": _TWIN} if any(len(grids_of(audit)) for audit in audits) else {})
    terms |= {name: text for name, text in _ATTACKS.items() if name in used}
    terms |= _OF_GRAPHS if all(audit.has_graphs for audit in audits) else {}
    return Note("\n".join(f"{term}: {text}" for term, text in terms.items()), heading="Terms")
