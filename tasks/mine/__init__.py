"""Git history to candidates."""
