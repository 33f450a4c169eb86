# @package _global_
# Any PyG layer as the vector field: model.field._target_=package.Class, and
# +model.field.KEY=VALUE for its arguments other than the widths.
model:
  name: f_custom
  _target_: fgnn.models.FractionalGNN
  field:
    _target_: ???
  hidden: 64
solver:
  beta: 0.6
  T: 4
  step_size: 1
