name: meta_pgd
_target_: fgnn.attacks.MetaPGD
rate: 0.05
