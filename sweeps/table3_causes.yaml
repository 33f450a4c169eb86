# @package _global_
# Why does F-GRAND keep so much more in the paper's Table 3? Either its attacker was weaker, or its
# model used the graph less. The first grid cuts the attack short, and the second the diffusion.
hydra:
  mode: MULTIRUN
  sweeper:
    name: table3_causes
    title: "White-box injection with fewer steps, and with less diffusion"
    metric: test_acc,clean_test_acc
    params:
      protocol: inductive
      dataset: computers
      attack: pgd_gia
      attack.white_box: true
      seed: 1
      # The paper's attacker, who has no test labels.
      attack.knows_labels: false
      attack.seed: 0
    grids:
      - {model: "f_grand,grand", attack.steps: "1,10,30,100"}
      - {model: grand, solver.T: 0.25, solver.step_size: 0.25}
