"""Compares configs, recommends one, and tests for regressions."""
