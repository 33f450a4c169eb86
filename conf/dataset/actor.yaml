name: actor
_target_: fgnn.data.heterophilous.load
source: actor
