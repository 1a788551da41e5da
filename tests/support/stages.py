"""Calls the stages as the flows do, without Prefect."""

import asyncio
import json
from dataclasses import replace

from ownbench.schemas.changes import Change
from ownbench.schemas.records import SandboxKind
from ownbench.schemas.requests import BuildRequest, RunRequest, Selection
from ownbench.schemas.settings import ProjectSettings
from ownbench.tasks.build.pinning import uv_runner
from ownbench.tasks.build.task import write_task
from ownbench.tasks.curation.decisions import approve_pending
from ownbench.tasks.grading.grade_patch import grade_patch
from ownbench.tasks.mine.candidates import mine
from ownbench.tasks.repo.mirror import RepoMirror
from ownbench.tasks.run.attempt import run_attempt
from ownbench.tasks.run.plan import open_run, plan_run
from ownbench.tasks.task_folder import TaskFolder
from ownbench.tasks.taskgen.from_edit import edited_task_jobs
from ownbench.tasks.taskgen.from_pull_request import jobs_for
from ownbench.tasks.taskgen.search import CandidateSearch
from ownbench.warehouse import query
from ownbench.warehouse.store.catalog import Catalog
from ownbench.warehouse.store.dataset import sync_dataset


def mined(workspace, repo, projects=(), **selection):
    listed = [ProjectSettings(path=path) for path in projects]
    return list(mine(RepoMirror.fetch(workspace, str(repo.path)), listed, Selection(**selection)))


def newest_change(workspace, repo):
    return next(verdict for _, verdict in mined(workspace, repo, limit=1) if isinstance(verdict, Change))


def draft(workspace, repo, path, sandbox=SandboxKind.LOCAL, **settings):
    repository = RepoMirror.fetch(workspace, str(repo.path))
    change = replace(newest_change(workspace, repo), projects=(ProjectSettings(**settings),))
    return write_task(repository, change, path, workspace.cache, uv_runner(workspace, sandbox))


def configure(workspace, repo, **settings):
    def value(item):
        if isinstance(item, dict):
            return "{" + ", ".join(f"{key} = {json.dumps(text)}" for key, text in item.items()) + "}"
        return json.dumps(item)

    lines = ["[repo.calc]", f"source = {value(str(repo.path))}", "[[repo.calc.project]]"]
    workspace.settings_file.write_text("\n".join([*lines, *(f"{k} = {value(v)}" for k, v in settings.items()), ""]))


def build(workspace, repo, sandbox=SandboxKind.LOCAL, limit=None, retry_failures=False, **settings):
    """The fate of each candidate, by task id."""
    configure(workspace, repo, **settings)
    request = BuildRequest(
        repos=("calc",), selection=Selection(limit=limit), sandbox=sandbox, retry_failures=retry_failures
    )
    build_results = [asyncio.run(job.run()) for job in edited_task_jobs(workspace, request)]
    found = CandidateSearch(workspace, "calc", request.selection).next_round(
        {build_result.task_id for build_result in build_results}
    )
    build_results += [asyncio.run(job.run()) for job in jobs_for(workspace, [found], request)]
    sync_dataset(workspace)
    return {build_result.task_id: build_result for build_result in build_results}


def build_one(workspace, repo, sandbox=SandboxKind.LOCAL, **settings):
    """The newest candidate's version, and its validation."""
    (build_result,) = build(workspace, repo, sandbox, limit=1, **settings).values()
    catalog = Catalog.of(workspace)
    assert build_result.task_id in catalog.current, build_result.detail
    version = catalog.current[build_result.task_id]
    return version, catalog.validations[version.ref, sandbox]


def has_canary(workspace, version):
    return any(stage.canary for stage in TaskFolder(workspace.task_folder(version.ref)).expected().stages)


def trial_specs(workspace, sandbox=SandboxKind.LOCAL, **request):
    approve_pending(workspace)
    return open_run(workspace, plan_run(workspace, RunRequest(sandbox=sandbox, **request)))


def trial(workspace, config, sandbox=SandboxKind.LOCAL):
    return asyncio.run(run_attempt(trial_specs(workspace, sandbox, configs=(config,), k=1)[0]))


def ask(workspace, sql):
    with query.connect(workspace) as database:
        return query.rows(database, sql)


def graded(workspace, version, repo, files, sandbox=SandboxKind.LOCAL):
    """Grades, as an agent's work, these changes to the base of the repository's newest commit."""
    repo.git("switch", "--quiet", "--detach", "main~")
    repo.commit("Work", files)
    patch = repo.git("show", "--format=", "--binary", "--no-renames").encode() + b"\n\n"
    repo.switch("main")
    return asyncio.run(grade_patch(workspace, version, sandbox, patch))
