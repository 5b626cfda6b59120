"""Runs PostgreSQL, the broker and the application's processes without system packages."""
