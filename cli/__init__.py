"""Holds the commands, each of which parses its arguments, calls the library and prints the result.

Slow imports are made inside the command that needs them, so that the other commands start fast.
"""
