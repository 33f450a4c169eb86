name: actor
_target_: fgnn.data.heterophilous.load
source: actor
split_seed: 0  # one of the ten published splits, from 0 to 9
