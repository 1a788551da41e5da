"""Warns about a valid task that may be unfair, given away or weakly tested."""
