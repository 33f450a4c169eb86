# @package attack
nodes: 20
edges: 20
