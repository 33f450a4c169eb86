"""Attacks on single nodes, each with a budget of its own."""
