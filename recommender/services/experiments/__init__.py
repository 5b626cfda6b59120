"""Online experiments: assignment, life cycle, and the aggregation of outcomes."""
