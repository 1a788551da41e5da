"""Makes a job from a repository's Compose file, for a project whose CI starts no service."""

import posixpath
import re
from dataclasses import replace

from ownbench.schemas.ci import CiJob
from ownbench.tasks.recipes.ci.compose import DEFAULT_FILES, Container, default_files, read_compose
from ownbench.tasks.recipes.ci.docker import start_all
from ownbench.tasks.recipes.ci.job import job_from, reasons_for_no_tests
from ownbench.tasks.recipes.ci.trace import Reading, Shell, quoted
from ownbench.tasks.recipes.ci.values import ROOT, is_within, name_parts, shown

MAX_FILES = 6
_COMPOSE_FILE = re.compile(r"(docker-)?compose([.-][\w.-]+)?\.ya?ml")
_FOLDERS = ("", "/docker", "/.docker", "/.devcontainer", "/tests", "/dev")
_NOT_FOR_TESTS = {"override", "prod", "production", "deploy", "staging", "release"}
_EXAMPLES = ("", ".test", ".example", ".sample", ".template", ".dist")


def compose_job(reading: Reading, language: str, simplest: CiJob | None) -> CiJob | None:
    """Returns the simplest job, if there is one, with the databases of the nearest Compose file that has any."""
    for path in _compose_files(reading)[:MAX_FILES]:
        with reading.tolerating(quoted(path)):
            shell = reading.start(shown(path))
            shell.cwd = posixpath.dirname(path)
            job = _job(path, shell, language)
            reading.skipped += reasons_for_no_tests(shell.trace)
            if job.services and simplest:
                setup = tuple(dict.fromkeys(simplest.setup + job.setup))
                env = {**simplest.env, **job.env}
                return replace(job, commands=simplest.commands, packages=simplest.packages, env=env, setup=setup)
            if job.services:
                return job
    return None


def _compose_files(reading: Reading) -> list[str]:
    """Returns the Compose files near the project: the nearest first, and of those the ones for tests."""
    around = [reading.files.project]
    while around[-1] != ROOT:
        around.append(posixpath.dirname(around[-1]))
    ranks = {folder + inner: rank for rank, folder in reversed(list(enumerate(around))) for inner in _FOLDERS}
    ranked = []
    for path in reading.files.entries:
        folder, _, name = path.rpartition("/")
        if folder in ranks and _COMPOSE_FILE.fullmatch(name) and not name_parts(name) & _NOT_FOR_TESTS:
            is_for_tests = bool(name_parts(name) & {"test", "tests", "ci"})
            ranked.append((ranks[folder], not is_for_tests, folder not in around, name not in DEFAULT_FILES, path))
    return [entry[-1] for entry in sorted(ranked)]


def _job(path: str, shell: Shell, language: str) -> CiJob:
    # A developer starts by copying the example.
    if example := shell.first_file(*(f".env{suffix}" for suffix in _EXAMPLES)):
        shell.trace.written[shell.path(".env")] = shell.read(example) or ""
    containers = read_compose(default_files(shell) if posixpath.basename(path) in DEFAULT_FILES else [path], shell)
    start_all([it for it in containers.values() if it.service and it.service.kind], containers.values(), shell)
    own = [it for it in containers.values() if not it.service and _distance(it, shell) is not None]
    application = min(own, key=lambda it: (_distance(it, shell), not it.needs, "test" not in it.name), default=None)
    tests = application.shell(shell) if application else shell.child(in_container=True)
    return job_from(shell.trace.events, tests, language)


def _distance(container: Container, shell: Shell) -> int | None:
    folder, project = container.shell(shell).cwd, shell.trace.files.project
    is_related = is_within(folder) and (is_within(project, folder) or is_within(folder, project))
    return abs(folder.count("/") - project.count("/")) if is_related else None
