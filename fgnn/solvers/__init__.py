"""Integrators for Caputo fractional differential equations. They know nothing of graphs."""
