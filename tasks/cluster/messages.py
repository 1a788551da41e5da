"""What the flow and a worker say to each other during one errand. None of it holds a key."""

from dataclasses import dataclass
from enum import Enum, auto

from ownbench.tasks.trial.agent_hooks import Brief, Sighting
from ownbench.tasks.agents.matrix import Cell
from ownbench.tasks.trial.spec import Slot


@dataclass(frozen=True)
class Hello:
    """A worker has taken the errand up."""

    address: str
    versions: str


@dataclass(frozen=True)
class Install:
    cell: Cell


@dataclass(frozen=True)
class Perform:
    slot: Slot
    attempt: int
    brief: Brief | None
    token: str | None


@dataclass(frozen=True)
class Piece:
    """Of a folder, as a tar file."""

    data: bytes
    is_last: bool


@dataclass(frozen=True)
class Done:
    harness_version: str = ""


@dataclass(frozen=True)
class Failed:
    error: str


@dataclass(frozen=True)
class Unfit:
    """The worker can take no errand, as when its Docker engine is down."""

    cause: str
    fix: str


class Signal(Enum):
    # From the worker.
    SEND_TASK = auto()
    SEND_AGENT = auto()
    AGENT_ENDED = auto()
    # From the flow.
    STOP_AGENT = auto()
    CANCEL = auto()
    # From the channel itself.
    LOST = auto()


type Errand = Install | Perform
type Ending = Done | Failed | Unfit
type Message = Hello | Errand | Piece | Sighting | Ending | Signal
