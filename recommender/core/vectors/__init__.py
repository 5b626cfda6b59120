"""The vector spaces in which titles and queries are compared."""
