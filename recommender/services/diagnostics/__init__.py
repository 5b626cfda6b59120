"""Read-only views of the engine, for the admin. Most of them import the numerical stack."""
