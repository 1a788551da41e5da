"""Imports ownbench once, and forks for each command, so that a kill falls in the work and not in Python's start.

It reads the arguments of a command as a line of JSON, and writes the child's pid, and then its status.
"""

import json
import os
import sys

import ownbench.api.running
import ownbench.flows.hosting.session
import ownbench.flows.try_out  # noqa: F401
from ownbench.cli.app import main

for line in sys.stdin:
    if (child := os.fork()) == 0:
        os.dup2(sys.stderr.fileno(), sys.stdout.fileno())
        sys.argv[1:] = json.loads(line)
        main()
    print(child, flush=True)
    print(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]), flush=True)
