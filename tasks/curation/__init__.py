"""Keeps the state of each task, and the decisions that people make about tasks and trials."""
