"""What the flow and a worker say to each other during one errand. None of it holds a key."""

from dataclasses import dataclass
from enum import Enum, auto

from ownbench.tasks.agents.matrix import ConfigSpec
from ownbench.tasks.trial.agent_hooks import AgentSetup, SandboxReport
from ownbench.tasks.trial.spec import TrialSpec


@dataclass(frozen=True)
class Hello:
    """A worker has taken the errand up."""

    address: str
    versions: str


@dataclass(frozen=True)
class Install:
    config_spec: ConfigSpec


@dataclass(frozen=True)
class RunAttempt:
    trial_spec: TrialSpec
    attempt: int
    setup: AgentSetup | None
    token: str | None


@dataclass(frozen=True)
class Chunk:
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
class WorkerUnusable:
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


type Request = Install | RunAttempt
type Response = Done | Failed | WorkerUnusable
type ChannelMessage = Hello | Request | Chunk | SandboxReport | Response | Signal
