# For order 1 only.
name: rk4
