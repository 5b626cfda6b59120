"""Periodic tasks: their validation and time zones, beat, and the record of each execution."""
