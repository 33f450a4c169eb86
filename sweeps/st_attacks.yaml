# @package _global_
# Table 3 and Figure 4 of the ST-SparseGCN paper: seven defenders under four attacks.
hydra:
  mode: MULTIRUN
  sweeper:
    name: st_attacks
    title: "ST-SparseGCN, Table 3: under attack"
    metric: test_acc,dr
    params:
      protocol: poisoning
      dataset: cora,citeseer,polblogs
      attack: dice,metattack,pgd,minmax
      attack.rate: 0,0.05,0.1,0.15,0.2,0.25
      seed: range(5)
      # All seeds meet one attacked graph.
      attack.seed: 0
    grids:
      - model: gcn,st_sparse_gcn
        defense: none,jaccard,svd
      - model: rgcn
        defense: none
