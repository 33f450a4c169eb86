name: squirrel
_target_: fgnn.data.heterophilous.load
source: squirrel
