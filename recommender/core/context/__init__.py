"""One request's inputs and outputs: the user's history, its aggregates, and the ranking."""
