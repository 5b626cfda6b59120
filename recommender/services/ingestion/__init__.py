"""Writes rows from requests, files and uploads to the database, and exports them."""
