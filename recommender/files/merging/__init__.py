"""Merges valid rows into categories, listing states and distinct events."""
