"""Timings of whole processes. docs/benchmarks.md has the method and the figures."""
