"""Uses one model, the author, to improve a task, and a second model, the reviewer, to judge whether it is fair."""
