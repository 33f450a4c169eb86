# Any Defense: defense._target_=module.Class, and +defense.KEY=VALUE for its arguments.
name: custom
_target_: ???
