"""Turns the trace of a job into what a sandbox needs in order to run that job's tests."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace

from pydantic import TypeAdapter, ValidationError

from ownbench.schemas.ci import CiJob, Service, ServiceKind
from ownbench.schemas.settings.fields import ImageName, PackageName
from ownbench.tasks.recipes.ci.databases import RefusedError
from ownbench.tasks.recipes.ci.kinds import Kind, kind_of
from ownbench.tasks.recipes.ci.runners import RunnerCall, runner_call
from ownbench.tasks.recipes.ci.services import is_for_tests
from ownbench.tasks.recipes.ci.steps import StepWriter
from ownbench.tasks.recipes.ci.trace import Command, Event, Note, Package, Shell, Trace, Write, quoted, skipped
from ownbench.tasks.recipes.ci.values import ROOT, UNKNOWN, is_known
from ownbench.tasks.recipes.ci.variables import holds_credentials, screened, usable_variables

MAX_CALLS = 20
_IMAGE_NAME: TypeAdapter[str] = TypeAdapter(ImageName)
_PACKAGE_NAME: TypeAdapter[str] = TypeAdapter(PackageName)
_HOST_NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9_.-]{0,200}")
_TOOLCHAINS = re.compile(
    r"python[\d.]*(-(pip|venv|dev|distutils|setuptools|wheel|virtualenv))?|pipx|tox|nodejs|npm|yarn|golang(-go)?|rustc"
    r"|cargo|docker.*|sudo"
)


@dataclass(frozen=True)
class Found:
    """A job that tests the project, with what is needed to rank it."""

    job: CiJob
    distance: int
    is_occasional: bool


def jobs_in(trace: Trace, language: str) -> list[Found]:
    """Returns one job for each different preparation under which a trace runs the project's tests."""
    found: list[Found] = []
    for at, call, distance in list(_calls(trace, language))[:MAX_CALLS]:
        trace.files.budget.spend(at)
        job = replace(job_from(trace.events[:at], call.shell, language), commands=(call.command(),))
        last = found[-1] if found else None
        if last and replace(job, commands=(), skipped=()) == replace(last.job, commands=(), skipped=()):
            commands = tuple(dict.fromkeys(last.job.commands + job.commands))
            found[-1] = replace(last, job=replace(job, commands=commands), distance=min(distance, last.distance))
        else:
            found.append(Found(job, distance, trace.is_occasional))
    return found


def reasons_for_no_tests(trace: Trace) -> Iterator[str]:
    """Yields a sentence for each part of a job that could not be read, and so may be where it runs tests."""
    for event in trace.events:
        if isinstance(event, Note) and event.may_hide_tests:
            yield event.sentence
        elif isinstance(event, Command) and not is_known(event.words[0]):
            yield skipped("a command", "it cannot be resolved")


def job_from(events: Sequence[Event], tests: Shell, language: str) -> CiJob:
    """Returns the job that these events prepare, for tests that start in the given shell."""
    draft = _Draft([event.sentence for event in events if isinstance(event, Note)])
    services = draft.services([event for event in events if isinstance(event, Service)])
    hosts = {host for service in services for host in service.hosts}
    env, notes = usable_variables(tests, hosts)
    draft.notes += notes
    draft.take_steps(events, StepWriter(tests, env, services), language)
    has_sql = any(service.kind in (ServiceKind.POSTGRESQL, ServiceKind.MYSQL) for service in services)
    files = tests.trace.files
    if has_sql and not draft.migrates and language == "python" and f"{files.project}/alembic.ini" in files.entries:
        draft.prepare.append("alembic upgrade head")
    if not (tests.in_container or draft.uses_names):
        services = [replace(service, hosts=()) for service in services]
    packages = draft.packages([event.name for event in events if isinstance(event, Package)])
    setup, prepare, skips = (tuple(dict.fromkeys(lines)) for lines in (draft.setup, draft.prepare, draft.notes))
    return CiJob(tests.trace.source, (), packages, tuple(services), env, setup, prepare, skips)


def _calls(trace: Trace, language: str) -> Iterator[tuple[int, RunnerCall, int]]:
    for at, event in enumerate(trace.events):
        call = runner_call(event) if isinstance(event, Command) else None
        if call and call.language == language and (distance := call.distance()) is not None:
            yield at, call, distance


@dataclass
class _Draft:
    notes: list[str]
    setup: list[str] = field(default_factory=list)
    prepare: list[str] = field(default_factory=list)
    migrates: bool = False
    uses_names: bool = False

    def packages(self, names: list[str]) -> tuple[str, ...]:
        # To apt, a name that ends in `-` is a package to remove.
        invalid = [name for name in names if not _is_valid(_PACKAGE_NAME, name) or name.endswith(("-", ".deb"))]
        self.notes += [skipped(f"the package {quoted(name)}", "it is not a package's name") for name in invalid]
        return tuple(dict.fromkeys(str(it) for it in names if it not in invalid and not _TOOLCHAINS.fullmatch(it)))

    def services(self, started: list[Service]) -> list[Service]:
        usable: dict[str, Service] = {}
        every_host = {host for service in started for host in service.hosts}
        for service in started:
            # An unknown version or mirror of a well-known server is still that server.
            image = service.image
            if not is_known(image) and is_for_tests(service):
                image = re.split("[:@]", image.rpartition("/")[2])[0]
            if not _is_valid(_IMAGE_NAME, image) or not _HOST_NAME.fullmatch(service.name):
                self.notes.append(skipped(f"the service {quoted(service.name)}", "its image cannot be resolved"))
                continue
            env, notes = screened({name: it for name, it in service.env.items() if ROOT not in it}, every_host)
            self.notes += notes
            is_plain = all(is_known(it) and ROOT not in it and not holds_credentials(it, ()) for it in service.command)
            hosts = tuple(filter(_HOST_NAME.fullmatch, service.hosts))
            command = tuple(map(str, service.command)) if is_plain else ()
            usable.setdefault(service.name, Service(str(service.name), image, hosts, service.ports, env, command))
        return list(usable.values())

    def take_steps(self, events: Sequence[Event], writer: StepWriter, language: str) -> None:
        steps = [it for it in events if isinstance(it, Write) or (isinstance(it, Command) and not runner_call(it))]
        kinds = [kind_of(step, language) if isinstance(step, Command) else Kind.FILES for step in steps]
        publishing = {step.shell.step for step, kind in zip(steps, kinds, strict=True) if kind is Kind.PUBLISHES}
        for step, kind in zip(steps, kinds, strict=True):
            if kind is Kind.ROUTINE or (isinstance(step, Write) and step.path.startswith("/dev/")):
                continue
            try:
                line = writer.command(step, kind) if isinstance(step, Command) else writer.write(step)
                if step.shell.step in publishing:
                    raise RefusedError("it is part of a step that deploys, publishes or uploads")
            except RefusedError as error:
                self.notes.append(skipped(_named(step), error))
                continue
            # A command on files keeps its place after a command that needs the services.
            needs_services = kind in (Kind.SCRIPT, Kind.MIGRATION, Kind.SQL) or (kind is Kind.FILES and self.prepare)
            (self.prepare if needs_services and writer.services else self.setup).append(line)
            self.migrates |= kind is Kind.MIGRATION
            self.uses_names |= step.shell.in_container and kind is not Kind.SQL


def _named(step: Command | Write) -> str:
    """Names a command by its first plain words, since its options may hold a password."""
    if isinstance(step, Write):
        return f"writing to {quoted(step.path)}"
    count = next((at for at, word in enumerate(step.words) if at > 2 or re.search(r"^-(?!m$)|[=\s]", word)), None)
    return quoted(" ".join(step.words[:count]) or UNKNOWN)


def _is_valid(adapter: TypeAdapter[str], value: str) -> bool:
    try:
        adapter.validate_python(value)
    except ValidationError:
        return False
    return True
