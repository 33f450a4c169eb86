"""Protocols: the order in which a victim is attacked, defended, trained and scored."""
