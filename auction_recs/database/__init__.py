"""The database backend: Django's PostgreSQL one, aware of the embedded server."""
