# @package _global_
# Table 4 of the ST-SparseGCN paper: dropout, sparsity, neither and both.
hydra:
  mode: MULTIRUN
  sweeper:
    name: st_dropout
    title: "ST-SparseGCN, Table 4: dropout against sparsity"
    params:
      protocol: poisoning
      dataset: cora,citeseer,polblogs
      attack: metattack
      attack.rate: 0,0.05
      model: gcn,st_sparse_gcn
      model.dropout: 0,0.5
      seed: range(5)
      # All seeds meet one attacked graph.
      attack.seed: 0
