# @package attack
# Table 6 of Kang et al. (2024).
nodes: 90
edges: 10
