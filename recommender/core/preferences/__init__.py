"""What one user's events say beyond titles: attributes, position and complements."""
