"""A task to its gates and its lists of expected tests."""
