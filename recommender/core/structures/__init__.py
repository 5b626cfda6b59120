"""Array-backed containers, hashing and kernel decorators."""
