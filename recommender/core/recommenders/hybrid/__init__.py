"""The default recommender: candidate generation, feature extraction, ranking and auction rules."""
