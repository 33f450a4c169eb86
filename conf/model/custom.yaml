# Any PyG module: model._target_=package.Class, and +model.KEY=VALUE for its other arguments.
name: custom
_target_: ???
