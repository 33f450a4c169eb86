# @package _global_
# Does the fractional models' lead under Meta-PGD stand against the whole ensemble of poisons?
hydra:
  mode: MULTIRUN
  sweeper:
    name: audit_poisoning_ensemble
    title: "Poisoning by the ensemble at 10%"
    params:
      protocol: poisoning
      dataset: cora
      attack: worst_case
      attack.rate: 0.1
      model: f_grand,f_graphcon,gcn
      seed: 0
      # All seeds meet one attacked graph.
      attack.seed: 0
