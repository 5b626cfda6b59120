"""Search over titles, categories, attributes and descriptions, and query suggestions."""
