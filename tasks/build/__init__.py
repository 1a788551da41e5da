"""Builds a Harbor task from a candidate pull request."""
