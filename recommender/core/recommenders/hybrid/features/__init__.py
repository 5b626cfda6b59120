"""Feature groups, which compute the ranker's inputs for serving and training alike."""
