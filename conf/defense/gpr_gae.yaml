name: gpr_gae
_target_: fgnn.defenses.GPRGAE
