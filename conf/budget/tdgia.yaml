# @package _global_
defaults:
  - optional injection: ${dataset}
