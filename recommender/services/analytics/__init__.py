"""The impression log, click attribution and hourly traffic totals."""
