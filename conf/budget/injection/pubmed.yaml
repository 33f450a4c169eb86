# @package attack
# Table 6 of Kang et al. (2024).
nodes: 200
edges: 100
surrogate_hidden: 128
