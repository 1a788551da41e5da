"""Writes a task's instruction from what people wrote about the change."""
