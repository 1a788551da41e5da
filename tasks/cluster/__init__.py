"""Trials on the workers of a Dask cluster. Keys, the gateway and the records stay with the flow."""
