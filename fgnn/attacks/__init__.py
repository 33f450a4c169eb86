"""Attacks, by threat model. Each is one call that returns a perturbation."""
