"""Trains a model from a dataset. Serving never imports the trainers."""
