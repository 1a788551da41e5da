"""Grades an agent's patch. This package is copied into each task, and uses only the standard library."""
