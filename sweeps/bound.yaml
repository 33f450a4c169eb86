# @package _global_
# Theorems 1 to 3 of Kang et al. (2024): the output's discrepancy against the order, beside its bound.
hydra:
  mode: MULTIRUN
  sweeper:
    name: bound
    title: "The bound, measured"
    params:
      protocol: bound
      dataset: cora
      model: f_grand
      solver.beta: 0.2,0.4,0.6,0.8,1.0
      seed: range(3)
