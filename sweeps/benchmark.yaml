# @package _global_
# The adaptive benchmark of Mujkanovic et al. (2022): their splits and models, under the ensemble.
hydra:
  mode: MULTIRUN
  sweeper:
    name: benchmark
    title: "The benchmark of Mujkanovic et al."
    report:
      benchmark: true  # sets the published curves and RAUC beside ours
    params:
      protocol: evasion,poisoning
      dataset: cora,citeseer
      dataset.split_method: mujkanovic
      dataset.split_seed: 1234,2021,1309,4242,1998
      attack: worst_case
      attack.rate: 0,0.025,0.05,0.1,0.15  # they have twenty, up to the same 15%
      train.monitor: val_loss
    grids:
      - &tuned
        model: gcn
        model.hidden: 64
        model.dropout: 0.9
        train.weight_decay: 0.001
        train.epochs: 3000
        train.patience: 50
        defense: none,svd
      - <<: *tuned
        defense: jaccard
        defense.threshold: 1e-6  # it drops the edges whose ends share no feature
      - model: rgcn
        train.weight_decay: 0.01
        train.epochs: 3000
        train.patience: 50
        defense: none
      - model: gcn
        train.epochs: 81
        defense: gnnguard
