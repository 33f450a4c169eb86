# Any FlipAttack: attack._target_=module.Class, and +attack.KEY=VALUE for its other fields.
name: custom
_target_: ???
rate: 0.05
