"""Makes recipes for Go modules."""
