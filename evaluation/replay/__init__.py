"""Replays a dataset through the serving engine, and scores the lists against later interactions."""
