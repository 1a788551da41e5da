"""Provides progress reporting, threads, streams, templates and text handling for the other packages."""
