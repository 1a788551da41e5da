"""Analyses source code with tree-sitter, to find what a change defines and what its tests use."""
