"""Measurements, each beside its peer or floor. Run one with `python -m benchmarks NAME`."""
