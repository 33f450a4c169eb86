"""Configurations become runs and stored results. The only code that sees Hydra's objects."""
