"""Defines the messages that the coordinator and a worker exchange during one call. None holds an API key."""

from dataclasses import dataclass
from enum import Enum, auto

from ownbench.tasks.agents.matrix import ConfigSpec
from ownbench.tasks.trial.agent_hooks import AgentSetup, SandboxReport
from ownbench.tasks.trial.spec import TrialSpec


@dataclass(frozen=True)
class Hello:
    """Tells the coordinator which worker has accepted the call, and which versions that worker runs."""

    address: str
    versions: str


@dataclass(frozen=True)
class Install:
    """Asks a worker to install a config's harness."""

    spec: ConfigSpec


@dataclass(frozen=True)
class RunAttempt:
    """Asks a worker to run one attempt. `token` admits the agent to the gateway; a baseline has no token or `setup`."""

    spec: TrialSpec
    attempt: int
    setup: AgentSetup | None
    token: str | None


@dataclass(frozen=True)
class Chunk:
    """Carries one part of a folder's tar archive."""

    data: bytes
    is_last: bool


@dataclass(frozen=True)
class Done:
    """Reports that the request succeeded."""

    harness_version: str = ""


@dataclass(frozen=True)
class Failed:
    """Reports that the request raised an error, or that its worker was lost."""

    error: str


@dataclass(frozen=True)
class WorkerUnusable:
    """Reports that the worker cannot run any request, for example because its Docker engine is down."""

    cause: str
    fix: str


class Signal(Enum):
    """Lists the messages that carry no data."""

    # From the worker.
    SEND_TASK = auto()
    SEND_AGENT = auto()
    AGENT_ENDED = auto()
    # From the coordinator.
    STOP_AGENT = auto()
    CANCEL = auto()
    # From the channel itself.
    LOST = auto()


type Request = Install | RunAttempt
type Response = Done | Failed | WorkerUnusable
type ChannelMessage = Hello | Request | Chunk | SandboxReport | Response | Signal
