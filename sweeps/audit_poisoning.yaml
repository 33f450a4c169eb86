# @package _global_
# Table 1's threat and its largest budget, but with the poison made for the victim.
hydra:
  mode: MULTIRUN
  sweeper:
    name: audit_poisoning
    title: "Poisoning by PR-BCD at 25%"
    params:
      protocol: poisoning
      dataset: cora,citeseer
      attack: prbcd
      attack.rate: 0.25
      attack.white_box: false,true
      model: f_grand,grand,f_graphcon,graphcon,gcn
      seed: 0,1,2
      # As for Table 1: no test labels, and one attacked graph for all seeds.
      attack.knows_labels: false
      attack.seed: 0
