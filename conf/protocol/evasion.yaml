name: evasion
_target_: fgnn.evaluation.protocols.Evasion
