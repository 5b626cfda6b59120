"""One reader for each file format. Each yields batches of text cells."""
