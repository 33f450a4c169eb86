# @package attack
# Table 6 of Kang et al. (2024).
nodes: 300
edges: 150
