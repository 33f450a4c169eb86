"""Attacks that add and delete edges between the existing nodes."""
