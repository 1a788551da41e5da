"""Runs sandboxes as temporary folders on this machine, with no isolation."""
