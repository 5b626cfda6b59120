"""Replay scoring of `related`."""
