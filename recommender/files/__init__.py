"""Reads, validates and merges a marketplace's tables. Knows no Django and no database."""
