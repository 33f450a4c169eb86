"""Many runs: their grids and their plan, and the processes and jobs that execute them."""
