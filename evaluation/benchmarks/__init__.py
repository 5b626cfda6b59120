"""Benchmarks that measure the product and its baselines in the same run."""
