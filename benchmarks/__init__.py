"""Speed and memory against the peers. `python -m benchmarks --help` lists the suites."""
