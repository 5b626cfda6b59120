"""Converts valid rows to the engine's arrays and to stored event records."""
