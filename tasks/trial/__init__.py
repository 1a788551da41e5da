"""A task and a config to a trial."""
