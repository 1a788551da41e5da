"""The record store, and the DuckDB database derived from it."""
