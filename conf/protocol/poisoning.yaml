name: poisoning
_target_: fgnn.experiment.protocols.poisoning  # in fgnn/evaluation/protocols.py
