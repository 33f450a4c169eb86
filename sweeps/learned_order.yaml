# @package _global_
# The order as a trained parameter, which starts at the published one, against that order fixed.
hydra:
  mode: MULTIRUN
  sweeper:
    name: learned_order
    title: "A learned order against the fixed one"
    params:
      protocol: poisoning
      model: f_grand,f_graphbel,f_graphcon
      dataset: cora,citeseer
      attack: metattack
      attack.source: published
      attack.rate: 0,0.25
      model.learn_beta: null,true
      seed: range(3)
      # All seeds meet one attacked graph.
      attack.seed: 0
