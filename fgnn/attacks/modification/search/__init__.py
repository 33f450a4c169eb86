"""A discrete search for flips, which needs only a model's outputs on graphs with whole edges."""
