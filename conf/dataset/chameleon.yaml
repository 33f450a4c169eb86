name: chameleon
_target_: fgnn.data.heterophilous.load
source: chameleon
