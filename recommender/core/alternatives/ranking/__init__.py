"""Scores and explains the retrieved candidates."""
