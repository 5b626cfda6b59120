"""Query analysis: maps the words of a query to the terms of one listing index."""
