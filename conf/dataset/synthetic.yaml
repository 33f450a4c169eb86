name: synthetic
_target_: fgnn.data.synthetic.generate
