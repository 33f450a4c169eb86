# Evasion at some test nodes that training has not seen. See docs/defenses.md.
name: holdout
_target_: fgnn.evaluation.protocols.Holdout
