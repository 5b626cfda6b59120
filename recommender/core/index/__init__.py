"""The in-memory listing index: a shared, sorted base and a private tail of later changes."""
