"""Plans one run of tasks, configs and repeats, and holds what its trials share."""
