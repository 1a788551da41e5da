"""Keeps sandboxes that share a machine's network from using the same port at once."""

from __future__ import annotations

import contextlib
import fcntl
import os
from typing import Iterator


@contextlib.contextmanager
def turn_at_fixed_ports() -> Iterator[None]:
    """Holds a machine-wide lock while tests that listen on a fixed port run."""
    # Not below $TMPDIR, which is the sandbox's own. In a container nobody else can ask for the lock.
    descriptor = os.open(f"/tmp/ownbench-ports-{os.getuid()}.lock", os.O_RDONLY | os.O_CREAT | os.O_NOFOLLOW, 0o600)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX)
        yield
    finally:
        os.close(descriptor)
