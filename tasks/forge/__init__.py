"""Reaches GitHub: which host a source is on, who signs in there, and how its answers are read."""
