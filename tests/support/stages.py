"""Runs the flows' own steps on generated repositories, with no Prefect server."""

import asyncio
import json
from contextlib import contextmanager
from dataclasses import replace
from unittest import mock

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
from ownbench.tasks.run.context import run_context
from ownbench.tasks.run.lifecycle import open_run
from ownbench.tasks.run.plan import plan_run
from ownbench.tasks.task_folder import TaskFolder
from ownbench.tasks.taskgen.plan import plan_build
from ownbench.tasks.taskgen.search import CandidateSearch
from ownbench.tasks.trial.executor import LocalExecutor
from ownbench.warehouse import query
from ownbench.warehouse.store.catalog import Catalog
from ownbench.warehouse.store.dataset import sync_dataset


@contextmanager
def without_prefect():
    """Makes each step of a flow a plain call."""
    from prefect import Task
    from prefect.logging import disable_run_logger

    with mock.patch.object(Task, "__call__", lambda step, *arguments: step.fn(*arguments)), disable_run_logger():
        yield


def candidates(workspace, name, selection):
    return CandidateSearch(workspace, name, selection).next_round()


def mined(workspace, repo, projects=(), **selection):
    listed = [ProjectSettings(path=path) for path in projects]
    return list(mine(RepoMirror.fetch(workspace, str(repo.path)), listed, Selection(**selection)))


def newest_change(workspace, repo):
    return next(found for _, found in mined(workspace, repo, limit=1) if isinstance(found, Change))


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
    """Returns the result of each candidate, by task id."""
    configure(workspace, repo, **settings)
    request = BuildRequest(
        repos=("calc",), workers=1, selection=Selection(limit=limit), sandbox=sandbox, retry_failures=retry_failures
    )
    with without_prefect():
        from ownbench.flows.build import build_all

        results = asyncio.run(build_all(workspace, plan_build(workspace, request)))
    sync_dataset(workspace)
    return {result.task_id: result for result in results}


def build_one(workspace, repo, sandbox=SandboxKind.LOCAL, **settings):
    """Builds the newest candidate, and returns its version and its validation."""
    (result,) = build(workspace, repo, sandbox, limit=1, **settings).values()
    catalog = Catalog.of(workspace)
    assert result.task_id in catalog.current, result.detail
    version = catalog.current[result.task_id]
    return version, catalog.validations[version.ref, sandbox]


def has_canary(workspace, version):
    return any(stage.canary for stage in TaskFolder(workspace.task_folder(version.ref)).expected().stages)


def trial_specs(workspace, sandbox=SandboxKind.LOCAL, **request):
    approve_pending(workspace)
    return open_run(workspace, plan_run(workspace, RunRequest(sandbox=sandbox, **request)))


def attempt(workspace, plan):
    """Makes one attempt at the first trial that the plan has left."""
    with run_context(workspace, plan, LocalExecutor()) as context:
        return asyncio.run(run_attempt(open_run(workspace, plan)[0], context))


def trial(workspace, config, sandbox=SandboxKind.LOCAL):
    approve_pending(workspace)
    return attempt(workspace, plan_run(workspace, RunRequest(sandbox=sandbox, configs=(config,), k=1)))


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
