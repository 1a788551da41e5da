"""Bounds the work that a repository's files can cause."""

from dataclasses import dataclass

FOR_ONE_JOB = 40_000
FOR_ALL_JOBS = 200_000


class UnreadableError(Exception):
    """A file or a job cannot be read. The message is the reason, as a clause that can follow "because"."""


@dataclass
class Budget:
    """Counts units of work, such as one word expanded. It does not use the clock, so results are repeatable."""

    for_job: int = FOR_ONE_JOB
    for_all: int = FOR_ALL_JOBS

    def spend(self, units: int = 1) -> None:
        self.for_job -= units
        self.for_all -= units
        if self.for_job < 0 or self.for_all < 0:
            raise UnreadableError("it has too much to follow")

    def start_job(self) -> None:
        self.for_job = FOR_ONE_JOB
