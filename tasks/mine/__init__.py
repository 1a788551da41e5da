"""Finds the merged pull requests in a git history that can become tasks."""
