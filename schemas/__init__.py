"""Records, tables, settings and errors."""
