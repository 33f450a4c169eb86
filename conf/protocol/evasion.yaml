name: evasion
_target_: fgnn.experiment.protocols.evasion
