name: nettack
_target_: fgnn.attacks.Nettack
