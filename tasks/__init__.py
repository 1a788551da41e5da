"""The work, as plain typed functions."""
