"""Attacks that add nodes to a graph, and leave its own nodes and edges as they are."""
