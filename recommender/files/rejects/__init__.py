"""Collects rejected rows, and reads a corrected rejects file."""
