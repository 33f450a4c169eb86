# @package _global_
# Figure 6 of the ST-SparseGCN paper: α and d_h, with and without the temporal attention.
# Both readings take Cora's tuned γ = 5, which was chosen at d_h = 256.
hydra:
  mode: MULTIRUN
  sweeper:
    name: st_ablation
    title: "ST-SparseGCN, Figure 6: ablation"
    report:
      against: [model.alpha, model.hidden]
    params:
      protocol: poisoning
      dataset: cora
      model: st_sparse_gcn
      attack: metattack
      attack.rate: 0,0.05
      model.temporal: none,scaling,selection
      seed: range(5)
      # All seeds meet one attacked graph.
      attack.seed: 0
    grids:
      - model.hidden: 256
        model.alpha: 0.02,0.04,0.08,0.1,0.2,0.3,0.5
      - model.hidden: 16,32,64,128,512,1024
        model.alpha: 0.1
