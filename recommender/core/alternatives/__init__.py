"""Alternatives to a listing: SIR, and NUQ, which also uses the search that led to it."""
