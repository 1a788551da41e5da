"""Makes a project's own Dockerfile or dev container the first stages of a task's Dockerfile."""
