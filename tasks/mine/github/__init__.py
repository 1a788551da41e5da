"""Asks GitHub for the facts about pull requests that git does not record."""
