"""Per-process state and background work: the runtime object, metrics and memory tuning."""
