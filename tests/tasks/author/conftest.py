import asyncio

import pytest

from ownbench.schemas.records import SandboxKind
from ownbench.schemas.requests import BuildRequest, Selection
from ownbench.tasks.llm import model
from ownbench.tasks.taskgen.from_pull_request import pull_request_jobs
from support.provider import KEY, KEY_VARIABLE, Provider
from support.stages import candidates, configure


@pytest.fixture
def provider(monkeypatch):
    monkeypatch.setenv(KEY_VARIABLE, KEY)
    monkeypatch.setattr(model, "RETRY_SECONDS", (0,))
    with Provider() as running:
        yield running


@pytest.fixture
def build(workspace, repo, provider):
    """Builds the newest candidates with the models `author` and `reviewer`, each of whose calls costs $1."""

    def run(sandbox=SandboxKind.LOCAL, *, roles=("author",), budget="", limit=1, retry=False, **project):
        configure(workspace, repo, **project)
        tables = [
            f'[{role}]\nmodel = "openai/{role}"\nendpoint = "{provider.url}"\nkey_variable = "{KEY_VARIABLE}"\n'
            "prices_per_mtok = { input_usd = 0, output_usd = 10_000 }\n"
            for role in roles
        ]
        with workspace.settings_file.open("a") as settings:
            settings.write("".join([*tables, f"[budget]\n{budget}"]))
        request = BuildRequest(repos=("calc",), selection=Selection(limit=limit), sandbox=sandbox, retry_failures=retry)
        jobs = pull_request_jobs(workspace, [candidates(workspace, "calc", request.selection)], request)

        async def in_turn():
            return [await job.run() for job in jobs]

        return asyncio.run(in_turn())

    return run
