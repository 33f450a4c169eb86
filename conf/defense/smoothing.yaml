# See docs/nodes.md.
name: smoothing
_target_: fgnn.defenses.Smoothing
p_add: 0.001
p_delete: 0.4
samples: 10000  # for the certificate
votes: 100  # for a prediction
alpha: 0.01
multiclass: false
