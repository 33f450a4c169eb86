# @package _global_
# The audit of the papers' models. It has the leaderboard's splits, and so shares that sweep's runs.
hydra:
  mode: MULTIRUN
  sweeper:
    name: audit_papers
    title: Audit of the papers' models
    report:
      sections: []  # the audit's page takes the place of the usual tables
      audit: true
    params:
      protocol: audit
      dataset: cora,citeseer
      model: f_grand,f_graphbel,f_graphcon,st_sparse_gcn
      seed: range(5)
      dataset.split_seed: ${seed}
      protocol.targets: ${seed}
    grids:
      - attack: none
      - &edges {attack: worst_case, attack.relative_to: targets, attack.rate: [0.1, 0.05]}
      - &features {attack: bit_flips}
      - &cora {dataset: cora, attack: worst_injection, attack.nodes: 25, attack.edges: 4}
      - &citeseer {dataset: citeseer, attack: worst_injection, attack.nodes: 22, attack.edges: 3}
      - &poisons
        protocol: audit_poisoning
        attack: meta_pgd
        attack.rate: 0.05
        attack.iterations: 30
        attack.white_box: false,true
        seed: range(3)
      - &blocks {protocol: audit_poisoning, attack: prbcd, attack.rate: 0.05, seed: range(3)}
    controls:
      - <<: [*edges, &gcn {model: gcn, protocol.role: gcn}]
      - <<: [*features, *gcn]
      - <<: [*cora, *gcn]
      - <<: [*citeseer, *gcn]
      - <<: [*poisons, *gcn]
      - <<: [*blocks, *gcn]
      - {model: mlp, protocol.role: floor, attack: [none, bit_flips]}
      - {model: mlp, protocol.role: floor, attack: none, protocol: audit_poisoning, seed: range(3)}
