"""Starts or reaches the Prefect server that a flow runs on, and deploys the flows to it."""
