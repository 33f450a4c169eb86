"""Attacks on graph classifiers, in which each graph has its own budget."""
