"""Stored results: their files, their identity, and their table. Imports no torch."""
