"""Runs one attempt at a trial, and decides its outcome.

`spec` identifies a trial and says how many attempts it gets. An `executor` runs an attempt through `harbor_trial`. Then
`evidence` reads the attempt's files, `hacks` looks for cheating, `outcome` decides, and `record` stores the result.
"""
