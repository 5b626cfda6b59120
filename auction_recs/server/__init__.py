"""The web server of `auction-recs serve`. docs/architecture.md describes its processes."""
