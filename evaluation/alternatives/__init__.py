"""Evaluates alternatives on relevance judgments and on click logs."""
