"""Loads the stored dataset, and follows what is committed afterwards."""
