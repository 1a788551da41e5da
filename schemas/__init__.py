"""Defines the types that every other package shares: records, tables, settings and errors."""
