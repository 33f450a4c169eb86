# @package _global_
# Is the Metattack that fgnn computes as strong as the published graphs?
hydra:
  mode: MULTIRUN
  sweeper:
    name: metattack_strength
    title: "Computed against published Metattack"
    params:
      protocol: poisoning
      dataset: cora,citeseer
      model: gcn
      attack: metattack
      attack.source: published,compute
      attack.rate: 0.05,0.25
      seed: range(10)
      # All seeds meet one attacked graph.
      attack.seed: 0
