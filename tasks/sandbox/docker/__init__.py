"""Runs sandboxes as Docker containers with no network."""
