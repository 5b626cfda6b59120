"""Turns titles and queries into features: stemming, spelling correction and phrases."""
