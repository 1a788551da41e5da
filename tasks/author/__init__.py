"""A model that improves a task, and another that reviews it."""
