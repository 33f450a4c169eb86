# Later entries win, and the command line wins over all. See docs/configuration.md.
# A file names a class and says what differs. Defaults are in the class; for train, in Training.
defaults:
  - _self_
  - dataset: synthetic
  - model: f_grand
  - optional inductive/dataset: null  # protocol=inductive fills in these two, and changes the third
  - optional inductive/model: null
  - optional tuned: ${dataset}_${model}
  - protocol: default
  - attack: none
  - optional budget: ${attack}
  - defense: none
  - solver: predictor
  - override hydra/sweeper: fgnn
  - override hydra/help: fgnn
  - override hydra/job_logging: none
  - override hydra/hydra_logging: none

# The keys that several parts share. One that the chosen parts leave null does not apply to them.
solver:
  beta: null
  T: null
  step_size: null
model:
  checkpoint: null  # for any model: trained weights, which are attacked as they are
  transform: null  # for any model: the dotted path of a function that prepares each graph
attack:
  rate: null
  seed: null
  source: null
  epsilon: null
  white_box: null

metric: accuracy
seed: 0

# The rest is no part of a run's identity.
device: auto
threads: auto
kernels: auto
deterministic: false
output_dir: outputs
rerun: false
dry_run: false
save:
  model: false
  graph: false

wandb:
  mode: auto
  project: null
  entity: null
  group: null
  tags: []

hydra:
  searchpath:
    - fgnn://${fgnn_root:}  # makes sweeps/ a config group
  job:
    name: fgnn
  output_subdir: null
  run:
    dir: ${output_dir}
  sweep:
    dir: ${output_dir}
    subdir: .
