"""The trained model, its mapping to index rows, and the artifact format."""
