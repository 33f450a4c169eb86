# A search by `wandb agent`, which docs/configuration.md explains. W&B reads it, and Hydra does not.
name: f_grand on cora
project: fgnn
program: fgnn
method: bayes
run_cap: 60
metric:
  name: val_acc  # never test_acc, which must not choose a setting
  goal: maximize
parameters:
  solver.beta:
    distribution: uniform
    min: 0.1
    max: 1.0
  # Each T must be a whole multiple of each step size.
  solver.T:
    values: [2, 4, 6, 8, 10]
  solver.step_size:
    values: [0.25, 0.5, 1]
command:
  - ${env}
  - ${program}
  - run
  - dataset=cora
  - model=f_grand
  - protocol=poisoning
  - seed=100  # none of the seeds that are reported
  - wandb.mode=online
  - ${args_no_hyphens}
