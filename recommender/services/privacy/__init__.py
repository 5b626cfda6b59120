"""User merges, exports and erasures, listing takedowns, and data retention."""
