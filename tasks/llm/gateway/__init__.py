"""An agent's only way out: it holds the keys, and meters and records each call."""
