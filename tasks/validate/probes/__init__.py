"""Warns about a valid task that may be unfair, given away or weakly tested.

To add a probe that only reads the task's files, see `PROBES` in instruction.py. The other probes need a sandbox or
test results, and validate.py calls them.
"""
