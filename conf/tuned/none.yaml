# @package _global_
# tuned=none: the model as its own file has it, on any dataset.
{}
