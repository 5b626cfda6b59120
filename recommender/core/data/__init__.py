"""The columnar dataset, and the rules and views derived from it."""
