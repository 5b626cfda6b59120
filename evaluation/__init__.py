"""Measures the recommender: replay, reports, the simulator and benchmarks."""
