"""Prefect flows, which hold the order of the work, its fan-out and its retries."""
