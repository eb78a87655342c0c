"""Speed, memory and long runs. Run `python -m benchmarks --help` from the checkout."""
