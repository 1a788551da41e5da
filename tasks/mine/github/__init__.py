"""What GitHub knows of pull requests, and git does not."""
