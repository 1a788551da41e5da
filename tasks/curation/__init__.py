"""Keeps each task's state and people's decisions about tasks and trials."""
