"""Prefect flows and steps: order, fan-out, retries and artifacts."""
