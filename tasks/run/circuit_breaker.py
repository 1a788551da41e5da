"""Stops starting a config's trials once it is clear that they cannot work."""

from collections import Counter

from ownbench.schemas.errors import OwnbenchError
from ownbench.schemas.records import Config
from ownbench.tasks.runtime.progress import reporter

MAX_ERRORS_IN_A_ROW = 9


class CircuitBreaker:
    """Keeps the configs that a run has stopped, each with the error that stopped it."""

    def __init__(self) -> None:
        self.stopped: dict[Config, OwnbenchError] = {}
        self._errors_in_a_row: Counter[Config] = Counter()

    def stop(self, config: Config, error: OwnbenchError) -> None:
        """Stops a config for the rest of the run, and warns of it once."""
        if config not in self.stopped:
            self.stopped[config] = error
            reporter.get().warn(error.cause)

    def count_attempt(self, config: Config, error: str | None) -> None:
        """Stops a config after repeated errors of its model provider, so that an outage does not use up every trial."""
        self._errors_in_a_row[config] = self._errors_in_a_row[config] + 1 if error else 0
        if self._errors_in_a_row[config] == MAX_ERRORS_IN_A_ROW:
            cause = (
                f"{config.name} is stopped, because {MAX_ERRORS_IN_A_ROW} attempts in a row ended in an environment "
                f"error. In the last one, {error}."
            )
            self.stop(config, OwnbenchError(cause, "fix that error, or wait until the model provider has recovered"))
