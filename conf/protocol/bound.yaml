# Theorems 1 and 2 of Kang et al. (2024), measured. See docs/results/bound.md.
name: bound
_target_: fgnn.papers.bound.Bound
