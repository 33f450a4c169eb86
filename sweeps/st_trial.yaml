# @package _global_
# The winners of st_search against each other. GCN's are here and not in conf/tuned/, because
# everywhere else GCN is the papers' baseline.
hydra:
  mode: MULTIRUN
  sweeper:
    name: st_trial
    title: "ST-SparseGCN against a GCN tuned with the same effort"
    params:
      protocol: poisoning
      attack: metattack
      attack.rate: 0,0.05,0.25
      train.patience: 50
      seed: range(5)
      # All seeds meet one attacked graph.
      attack.seed: 0
    grids:
      - model: st_sparse_gcn
        dataset: cora,citeseer,polblogs
      - model: gcn
        dataset: cora
        model.hidden: 128
        model.dropout: 0.8
        train.lr: 0.01
        train.weight_decay: 0.005
      - model: gcn
        dataset: citeseer
        model.hidden: 32
        model.dropout: 0.5
        train.lr: 0.01
        train.weight_decay: 0.005
      - model: gcn
        dataset: polblogs
        model.hidden: 128
        model.dropout: 0.5
        train.lr: 0.05
        train.weight_decay: 0.0005
