# For order 1 only.
name: dopri5
step_size: null  # it chooses its own steps
