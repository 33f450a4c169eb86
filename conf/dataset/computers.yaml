name: computers
_target_: fgnn.data.published.load
source: computers
split_seed: 0
