"""Benchmarks and other tools for developers. `python -m tools` lists them."""
