# @package _global_
# Table 2 of the ST-SparseGCN paper.
hydra:
  mode: MULTIRUN
  sweeper:
    name: st_clean
    title: "ST-SparseGCN, Table 2: clean graphs"
    params:
      protocol: poisoning
      dataset: cora,citeseer,polblogs
      seed: range(5)
    grids:
      - model: gcn
        defense: none,jaccard,svd
      - model: rgcn,st_sparse_gcn
        defense: none
