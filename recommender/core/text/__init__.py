"""Tokenization and word-level rules, shared by every recommender and by search."""
