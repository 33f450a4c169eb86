name: meta_pgd
_target_: fgnn.attacks.MetaPGD
rate: 0.05
seed: 0
white_box: true
knows_labels: null
target: test
surrogate_hidden: 16
iterations: 150
block_size: null  # 10,000, or 8 for each flip
