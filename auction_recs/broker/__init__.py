"""The connection to Valkey or Redis, and the delivery of tasks through it."""
