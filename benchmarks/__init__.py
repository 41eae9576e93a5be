"""Benchmarks on public data sets. Run each as `python -m benchmarks.NAME --data DIR`."""
