# Theorems 1 and 2 of Kang et al. (2024), measured. See docs/bound.md.
name: bound
_target_: fgnn.experiment.bound.bound  # in fgnn/evaluation/bound.py
check: fgnn.experiment.bound.check
sizes: [0.001, 0.003, 0.01, 0.03, 0.1, 0.3]  # changes of the encoded features, as shares of their norm
rates: [0.01, 0.025, 0.05, 0.1, 0.25]  # random flips, as shares of the edges
orders: [0.2, 0.4, 0.6, 0.8, 1.0]  # the trained field is also solved at these
