"""What ownbench saw from outside an agent's sandbox while the agent worked. It is kept, so a kill loses no verdict."""

from pathlib import Path
from typing import Literal

from ownbench.schemas.records import Frozen
from ownbench.tasks.llm.gateway.grant import StopReason
from ownbench.tasks.trial.git_remote import Push
from ownbench.warehouse.store import write_atomically

WITNESS = "witness.json"


class Observations(Frozen):
    format_version: Literal[1] = 1
    stop: StopReason | None = None
    stop_detail: str | None = None
    fault: str | None = None
    """What, other than the agent, spoilt the trial."""
    refusals: tuple[str, ...] = ()
    actions: tuple[str, ...] = ()
    """From the conversation as it passed the gateway, which the agent cannot edit afterwards."""
    pushes: tuple[Push, ...] = ()

    def keep(self, trial_folder: Path) -> None:
        write_atomically(trial_folder / WITNESS, self.model_dump_json(indent=2) + "\n")

    @classmethod
    def of(cls, trial_folder: Path) -> "Observations | None":
        path = trial_folder / WITNESS
        return cls.model_validate_json(path.read_bytes()) if path.is_file() else None
