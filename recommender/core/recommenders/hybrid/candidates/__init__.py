"""Candidate generators, which retrieve a few hundred live listings for a request."""
