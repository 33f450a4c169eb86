# @package _global_
defaults:
  - shared/whole
