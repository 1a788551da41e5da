"""The real agents: how each is installed, and pointed at the gateway."""
