"""A candidate to a Harbor task."""
