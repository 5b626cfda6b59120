"""PostgreSQL access that the ORM is too slow for, and advisory locks."""
