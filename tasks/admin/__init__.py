"""Sets up, checks and cleans a workspace."""
