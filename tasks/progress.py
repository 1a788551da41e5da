"""Lets a caller follow a flow. Flows take only data as parameters, so the listener travels in the context."""

from contextvars import ContextVar


class Listener:
    """Ignores everything; a terminal overrides it."""

    def note(self, text: str) -> None:
        """Something that the person should know."""

    def begin(self, label: str, total: int) -> None:
        """A batch of steps starts."""

    def advance(self, news: str | None) -> None:
        """One step of the batch has ended."""

    def end(self) -> None:
        """The batch is over, whether or not it finished."""


listener: ContextVar[Listener] = ContextVar("listener", default=Listener())  # noqa: B039  (it holds no state)
