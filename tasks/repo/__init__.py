"""Reads a git repository: its mirror, the files of a commit, patches and paths."""
