"""Matches columns to fields, and parses and validates text cells."""
