"""A seeded marketplace simulator. `marketplace.simulate` writes its output as CSV files."""
