"""Scores price estimates on sold lots."""
