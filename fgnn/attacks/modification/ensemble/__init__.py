"""The ensemble of attacks on the edges, whose worst result stands."""
