"""The parts of Metattack: its gradient, its constraints, and the search for the best flips."""
