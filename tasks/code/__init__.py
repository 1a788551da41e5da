"""Reads source code: what it defines, and what it uses."""
