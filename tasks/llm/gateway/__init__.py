"""Proxies agents' model calls: it holds the API keys, and meters and records each call. Agents reach nothing else."""
