"""Graphs with labels and splits: published, downloaded or generated."""
