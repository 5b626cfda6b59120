"""Replay scoring of `audience`."""
