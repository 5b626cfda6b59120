"""Scoring, constrained re-ranking and explanation of the candidates."""
