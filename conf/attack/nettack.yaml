# See docs/nodes.md.
name: nettack
_target_: fgnn.attacks.Nettack
target_nodes: high_degree  # Pro-GNN's protocol; margin for the original, or a list of ids
flips: null  # for each target; by default 5 for high_degree, and else the target's degree
degree_share: null  # adds this share of each target's degree
separate: null  # a copy of the graph for each target; by default all but high_degree have that
seed: 0
knows_labels: true
source: auto
degree_constraint: true
