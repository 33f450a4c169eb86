# @package _global_
# The winners of audit_defenses, under PR-BCD with the budget of the published graphs.
hydra:
  mode: MULTIRUN
  sweeper:
    name: audit_winners
    title: "The best defended models under PR-BCD at 25%"
    params:
      protocol: evasion,poisoning
      attack: prbcd
      attack.rate: 0.25
      attack.white_box: false,true
      seed: 0,1,2
      # As for Table 1: no test labels, and one attacked graph for all seeds.
      attack.knows_labels: false
      attack.seed: 0
    grids:
      - {dataset: [cora, citeseer], model: f_grand, defense: gnnguard}
      - {dataset: citeseer, model: f_graphcon, defense: none}  # it ties on Citeseer
