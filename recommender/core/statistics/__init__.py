"""Statistics for online experiments and offline evaluation."""
