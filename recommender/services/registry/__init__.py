"""Model versions, published indexes and their artifacts."""
