"""Ensembles whose features could really occur: flipped bits, shifts in range, and new nodes."""
