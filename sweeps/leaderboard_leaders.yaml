# @package _global_
# The leaderboard's costly cells, for its leaders and GCN: Pubmed, and poison made for the victim.
hydra:
  mode: MULTIRUN
  sweeper:
    name: leaderboard
    title: Leaderboard
    report:
      sections: []  # the board takes the place of the usual tables
      leaderboard: true
    params:
      defense: none
      seed: range(5)
      dataset.split_seed: ${seed}
    grids:
      - dataset: cora
        protocol: audit_poisoning
        attack: meta_pgd
        attack.rate: 0.05
        attack.iterations: 30
        attack.white_box: false,true  # the poison made for a GCN shows whether the other has failed
      - {dataset: cora, protocol: audit_poisoning, attack: prbcd, attack.rate: 0.05}
      - dataset: pubmed
        protocol: audit
        protocol.targets: ${seed}
        attack: worst_case
        attack.relative_to: targets
        attack.rate: 0.1,0.2,0.05,0.02
    factors:
      entries:
        - {model: fallback_mlp}
        - {model: rung, defense: [none, self_training]}
        - {model: gcn, model.hidden: 64}
