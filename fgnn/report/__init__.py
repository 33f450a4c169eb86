"""Stored results become tables. Nothing here imports torch."""
