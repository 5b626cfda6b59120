"""What the product does with its database, as typed functions."""
