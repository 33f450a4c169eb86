# @package _global_
# `fgnn report` then draws Figure 2 of Kang et al. (2024), as it does for any sweep of this protocol.
# The one run, on the generated graph, puts a measured L beside it at the figure's T.
hydra:
  mode: MULTIRUN
  sweeper:
    name: figure2
    title: "Figure 2: the bound against the order"
    params:
      protocol: bound
      dataset: synthetic
      model: f_grand
      solver.T: 10
