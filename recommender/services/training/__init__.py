"""Training runs: planning, gating, publishing and embedding."""
