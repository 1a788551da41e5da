import pytest

from ownbench.schemas.records import SandboxKind
from ownbench.tasks.curation.decisions import approve_pending
from ownbench.warehouse.workspace import Workspace
from support.provider import Provider
from support.repos import BASE, FIX, Repo
from support.site import Site
from support.stages import build_one


@pytest.fixture(scope="session")
def new_site(tmp_path_factory, docker_workspaces):
    """Each is a copy of one workspace, whose task is built once, in Docker."""
    folder = tmp_path_factory.mktemp("built")
    docker_workspaces.append(built := Workspace.create(folder / ".ownbench"))
    repo = Repo(folder / "calc", BASE | {"AGENTS.md": "Be brief.\n", "RULES.md": "Be bold.\n"})
    repo.commit("Fix add (#1)", FIX)
    build_one(built, repo, SandboxKind.DOCKER)
    approve_pending(built)

    def copy(provider):
        site = Site(tmp_path_factory.mktemp("site"), built, provider)
        docker_workspaces.append(site.workspace)
        return site

    return copy


@pytest.fixture
def site(new_site, prefect_url):
    with Provider() as provider:
        site = new_site(provider)
        site.cli.env["PREFECT_API_URL"] = prefect_url
        yield site
