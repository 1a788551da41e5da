"""Grades patches outside a run, for the `grade` and `regrade` commands."""
