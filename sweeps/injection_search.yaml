# @package _global_
# Chooses β and T for the injection tables, by the mean of the clean validation accuracy and that
# under an attack on the validation nodes. The outcome is conf/tuned/inductive/.
hydra:
  mode: MULTIRUN
  sweeper:
    name: injection_search
    title: "Choosing β and T for injection"
    metric: val_acc,attacked_val_acc
    params:
      protocol: inductive
      attack: pgd_gia
      attack.target: val
      model: f_grand,f_graphbel,f_graphcon
      solver.beta: 0.1,0.4,0.7
      solver.T: 3,8
      seed: 0
      # The paper's attacker, who has no test labels and attacks a GCN of its own.
      attack.white_box: false
      attack.knows_labels: false
      attack.seed: 0
    # There are a third as many validation nodes as test nodes, so they get a third of the budget.
    grids:
      - {dataset: cora, attack.nodes: 20}
      - {dataset: citeseer, attack.nodes: 30}
      - {dataset: pubmed, attack.nodes: 67}
      - {dataset: computers, attack.nodes: 100}
