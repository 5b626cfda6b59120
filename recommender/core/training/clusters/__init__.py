"""Learns the lexicon and the clusters that alternatives are retrieved with."""
