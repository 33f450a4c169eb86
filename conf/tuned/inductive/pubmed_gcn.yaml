# @package _global_
model:
  hidden: 128
