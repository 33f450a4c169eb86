"""Stored results become tables and figures. Nothing here imports torch."""
