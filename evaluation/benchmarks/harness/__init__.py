"""Workspace, load generation, timing and reporting that the suites share."""
