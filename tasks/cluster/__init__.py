"""Runs attempts on the workers of a Dask cluster, as remote procedure calls.

The coordinator is the process that runs the flow. It keeps the API keys, the gateway and the records. For each call,
`executor` picks a worker and opens a `channel`, over which `remote_call` (on the coordinator) and `worker` exchange
`messages`: one request, any files that are needed, and one response.
"""
