"""Merchandising rules, fatigue and shelves, applied around any recommender."""
