"""Matches features to clusters, and retrieves candidates from the listing index."""
