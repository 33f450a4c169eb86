name: evasion
_target_: fgnn.experiment.protocols.evasion  # in fgnn/evaluation/protocols.py
