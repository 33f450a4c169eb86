# @package _global_
# Table 4 of Kang et al. (2024): the time of one inference on Cora, at T = 10 and step size 1.
rerun: true  # stored times may be from another device, or from a busy machine
hydra:
  mode: MULTIRUN
  sweeper:
    name: table4
    title: "Table 4: inference time"
    paper_table: "4"
    metric: inference_seconds
    params:
      protocol: poisoning
      dataset: cora
      seed: range(5)
      model: f_grand,grand,f_graphbel,graphbel,f_graphcon,graphcon
      solver.T: 10
      solver.step_size: 1
      train.epochs: 5  # the time does not depend on the weights
