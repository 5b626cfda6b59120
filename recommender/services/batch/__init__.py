"""`recommend_batch`: lists for many users, written to one CSV file."""
