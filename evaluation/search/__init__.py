"""Scores search on queries with relevance judgments."""
