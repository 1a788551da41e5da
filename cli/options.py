"""Options that several commands share."""

from pathlib import Path
from typing import Annotated

import typer

from ownbench.schemas.errors import UsageError
from ownbench.schemas.records import SandboxKind
from ownbench.schemas.requests import MAX_REPEATS, MAX_TASKS, MAX_WORKERS

WORKSPACE_VARIABLE = "OWNBENCH_WORKSPACE"
DEFAULT_WORKSPACE = Path(".ownbench")
MAX_USD = 1e9
SOURCES = "A path, a git URL, or owner/name on GitHub."

WorkspaceOption = Annotated[
    Path, typer.Option("--workspace", envvar=WORKSPACE_VARIABLE, help="The folder that holds tasks and results.")
]
JsonOption = Annotated[bool, typer.Option("--json", help="Print one JSON document.")]
SandboxOption = Annotated[SandboxKind, typer.Option(help="Where code runs. `local` isolates nothing.")]
AnySandboxOption = Annotated[
    str,
    typer.Option(
        metavar="NAME",
        help="Where trials run: docker, local (it isolates nothing), or one of Harbor's, such as daytona.",
    ),
]
BudgetOption = Annotated[
    float | None, typer.Option(metavar="USD", help="The most that the run may spend, in place of `run_usd`.")
]
RepeatsOption = Annotated[int, typer.Option("-k", min=1, max=MAX_REPEATS, help="Repeats of each task and config.")]
WorkersOption = Annotated[
    int | None,
    typer.Option(
        min=1, max=MAX_WORKERS, help="Sandboxes at a time. By default one a core, up to 8; on a cluster, one a thread."
    ),
]
LimitOption = Annotated[
    int, typer.Option(min=1, help="How many of the newest candidates with test and source changes to examine.")
]
TierOption = Annotated[
    int | None, typer.Option(min=0, max=MAX_TASKS, help="Go on until there are this many valid tasks of that tier.")
]
RunsOption = Annotated[list[str] | None, typer.Option("--run", help="A run to use. By default each config's latest.")]
StrictOption = Annotated[
    bool, typer.Option("--errors-as-failures", help="Score a repeat that only met environment errors as 0.")
]
WorthOption = Annotated[
    float,
    typer.Option("--worth", metavar="POINTS", min=0.1, max=100, help="The smallest difference worth acting on."),
]
RevisionOption = Annotated[str, typer.Option("--rev", help="The branch, tag or commit that history is read from.")]


def a_budget(usd: float | None) -> float | None:
    if usd is not None and not 0 <= usd <= MAX_USD:
        raise UsageError(f"{usd:g} is not a budget.", "give --budget a number of US dollars, as in --budget 50")
    return usd
