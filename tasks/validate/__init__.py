"""Validates a task with the gates, finds the tests that a solution must pass, and probes for unfairness."""
