"""What a night does beside building and running: retiring tasks, raising alarms, and summing up."""
