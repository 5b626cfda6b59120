"""Results as charts, tables and self-contained HTML."""
