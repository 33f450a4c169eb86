# @package _global_
# The papers' models on their own protocol, beside their twins. It cannot show that one is robust.
# Give dataset=… model=… and perhaps defense=…. See docs/audit.md.
hydra:
  mode: MULTIRUN
  sweeper:
    name: audit_transductive
    title: Transductive audit
    report:
      sections: []  # the audit's page takes the place of the usual tables
      audit: true
    params:
      protocol: evasion
      seed: 0,1,2
    grids:
      - &clean
        attack: none
      - &random
        attack: random
        attack.rate: 0.05,0.1,0.2
      - &transferred
        attack: prbcd
        attack.rate: 0.05,0.1,0.2
        attack.white_box: false
      - &edges
        attack: worst_case
        attack.rate: 0.2,0.1,0.05  # the largest first, which leaves the others in the cache
      - &features
        attack: features
        attack.epsilon: 0.003,0.01
        attack.white_box: false,true
      - &injection
        attack: pgd_gia
        attack.nodes: 20,60
        attack.edges: 20
        attack.steps: 100
        attack.white_box: false,true
      - &homophily
        <<: *injection
        attack.white_box: true
        attack.homophily: 1
      - &poisoned
        protocol: poisoning
        attack: metattack
        attack.rate: 0.25
      - &meta_pgd
        protocol: poisoning
        attack: meta_pgd
        attack.rate: 0.1
        attack.white_box: false
      # One quick attack that the model and all of its (β, T) grid meet alike.
      - &quick
        attack: prbcd
        attack.rate: 0.1
        attack.block_size: 10000
      # The (β, T) grid, whose points at β = 1 are the integer-order twin.
      - &orders
        solver.beta: 0.3,1
        solver.T: 1,2,4,8
        attack: none
      - <<: [*quick, *orders]
      - <<: [*poisoned, *orders]
    controls:
      - {<<: *clean, model: &controls [gcn, mlp], defense: none}
      - {<<: *random, model: *controls, defense: none}
      - {<<: *transferred, model: *controls, defense: none}
      - {<<: *edges, model: *controls, defense: none}
      - {<<: *features, model: *controls, defense: none}
      - {<<: *injection, model: *controls, defense: none}
      - {<<: *homophily, model: *controls, defense: none}
      - {<<: *poisoned, model: *controls, defense: none}
      - {<<: *meta_pgd, model: *controls, defense: none}
