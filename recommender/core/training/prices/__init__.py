"""Trains the price model."""
