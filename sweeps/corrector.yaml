# @package _global_
# The predictor-corrector, which Kang et al. (2024) leave as future work, at the predictor's settings.
hydra:
  mode: MULTIRUN
  sweeper:
    name: corrector
    title: "The corrector against the predictor"
    params:
      protocol: poisoning
      model: f_grand,f_graphbel,f_graphcon
      dataset: cora,citeseer
      attack: metattack
      attack.source: published
      attack.rate: 0,0.25
      solver: predictor,corrector
      seed: range(3)
      # All seeds meet one attacked graph.
      attack.seed: 0
