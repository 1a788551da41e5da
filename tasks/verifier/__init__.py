"""The grader that is copied into each task. It runs in the sandbox, on the standard library alone."""
