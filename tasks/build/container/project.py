"""Puts a project's own container, as of the base commit, in the place of its recipe's image."""

import posixpath
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from ownbench.tasks.build.container.context import Context, Source
from ownbench.tasks.build.container.definition import Definition, definition_of
from ownbench.tasks.build.container.dockerfile import Instruction, quoted, unusable
from ownbench.tasks.build.container.stages import Stage, stages_of
from ownbench.tasks.build.projects import ProjectBuild
from ownbench.tasks.recipes.recipe import Recipe
from ownbench.tasks.repo.snapshot import Snapshot
from ownbench.tasks.task_folder import TaskFolder

_WITHOUT_APT = re.compile(r"alpine|distroless|busybox|^scratch$")


@dataclass(frozen=True)
class ProjectContainer:
    """A project's container, as the lines that open a task's Dockerfile."""

    name: str
    """The name of the last stage, on which the task builds."""
    source: str
    has_context: bool
    instructions: tuple[Instruction, ...]
    target: str
    env: tuple[str, ...]
    """The arguments of the `ENV` instructions to add."""
    warnings: tuple[str, ...]


def with_base_image(build: ProjectBuild) -> Recipe:
    """Returns a project's recipe with the image that its task must pull, which its own container may name."""
    definition = _definition(build)
    return replace(build.recipe, image=_stages(definition, "container")[-1].image) if definition else build.recipe


def write_containers(
    builds: Sequence[ProjectBuild], task: TaskFolder
) -> tuple[list[ProjectBuild], list[ProjectContainer]]:
    """Writes the contexts of the projects' containers, and returns the projects with those as their images.

    The task must already have its archive of the base commit.
    """
    known: list[Definition] = []
    containers, images = [], []
    for build in builds:
        definition = _definition(build)
        if definition and definition not in known:
            known.append(definition)
            containers.append(_written(definition, f"container-{len(known)}", build.base.inside("."), task))
        images.append(containers[known.index(definition)].name if definition else build.recipe.image)
    distinct = list(dict.fromkeys(images))
    numbers = [distinct.index(image) + 1 if distinct[1:] else None for image in images]
    return [
        replace(build, recipe=replace(build.recipe, image=image), image_number=number)
        for build, image, number in zip(builds, images, numbers, strict=True)
    ], containers


def _definition(build: ProjectBuild) -> Definition | None:
    return definition_of(build.base.inside("."), build.settings, {service.name for service in build.recipe.services})


def _stages(definition: Definition, name: str) -> list[Stage]:
    stages = stages_of(definition, name)
    if _WITHOUT_APT.search(image := stages[-1].image):
        fix = "Name a `devcontainer` whose `build.target` is a stage that rests on Debian or Ubuntu"
        raise unusable(definition.source, f"rests on {image}, which has no apt-get", fix)
    return stages


def _written(definition: Definition, name: str, top: Snapshot, task: TaskFolder) -> ProjectContainer:
    stages = _stages(definition, name)
    steps = [step for stage in stages for step in stage.steps]
    sources = list(dict.fromkeys(source for _, copied in steps for source in copied))
    if sources:
        context = _context(definition, sources, top, task.tree)
        # The classic builder refuses a pattern that matches nothing.
        sources = [source for source in sources if context.files_for(source)]
        steps = [step for step in steps if not step[1] or set(step[1]) & set(sources)]
        if sources:
            context.write(sources, task.environment / "containers" / f"{name}.tar")
    instructions = tuple(instruction for instruction, _ in steps)
    return ProjectContainer(
        name,
        " ".join(definition.source.split()),
        bool(sources),
        instructions,
        stages[-1].name,
        tuple(_variables(definition, instructions)),
        definition.warnings,
    )


def _context(definition: Definition, sources: Sequence[Source], top: Snapshot, tree: Path) -> Context:
    """Returns the first of the possible contexts that has every file which the Dockerfile copies."""
    lacking = []
    for folder in definition.contexts:
        names = (f"{definition.source}.dockerignore", posixpath.normpath(f"{folder}/.dockerignore"))
        context = Context.of(tree, folder, next((top.text(name) for name in names if name in top.files), ""))
        if not (absent := [it.written for it in sources if not (it.may_be_absent or context.files_for(it))]):
            return context
        lacking.append(absent)
    problem = f"copies {min(lacking, key=len)[0]}, which is not committed or which .dockerignore names"
    raise unusable(definition.source, problem, "Name a Dockerfile that builds from a fresh clone")


def _variables(definition: Definition, instructions: Sequence[Instruction]) -> Iterator[str]:
    for name, value in definition.env.items():
        if re.fullmatch(r"[A-Za-z_]\w*", name, re.ASCII) and name != "HOME":
            text = re.sub(r"\\\$\{containerEnv:(\w+):([^}]*)\}", r"${\1:-\2}", quoted(value))
            yield f"{name}=" + re.sub(r"\\\$\{containerEnv:(\w+)\}", r"${\1}", text)
    if any(it.keyword == "ENV" and re.search(r"^HOME\s|(?<!\S)HOME=", it.text) for it in instructions):
        yield 'HOME=""'  # Docker then gives each user its own home folder
