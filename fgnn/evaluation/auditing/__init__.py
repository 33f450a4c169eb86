"""The audit: its one plan, its controls, and the protocols that record its evidence."""
