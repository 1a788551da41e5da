"""Rewrites a project's Dockerfile as stages that can open a task's, and that Docker's classic builder can build.

The stages get names of their own, and copy from a stage that holds the project's context. Arguments are written in,
since Harbor passes none, and what only BuildKit knows is replaced or refused.
"""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass, field, replace

from ownbench.schemas.errors import UnbuildableError
from ownbench.tasks.build.container.context import Source
from ownbench.tasks.build.container.definition import Definition
from ownbench.tasks.build.container.dockerfile import Instruction, expanded, instructions_in, parsed, quoted, unusable

# These say how the container runs, which the sandbox decides.
_DROPPED = ("CMD", "ENTRYPOINT", "EXPOSE", "HEALTHCHECK", "MAINTAINER", "STOPSIGNAL", "VOLUME")
_KEPT = ("ENV", "LABEL", "USER", "WORKDIR")
_TARGET_KEYS = ("target", "dst", "destination")
_REMOTE = re.compile(r"https?://|git@")
_ARCHIVE = re.compile(r"\.(tar(\.\w+)?|t[gbx]z2?)$")


@dataclass
class Stage:
    """One rewritten stage."""

    name: str
    image: str
    """The image that the stage rests on, through any other stages."""
    shell: list[str] = field(default_factory=lambda: ["/bin/sh", "-c"])
    steps: list[tuple[Instruction, tuple[Source, ...]]] = field(default_factory=list)
    """Each instruction, with the files that it takes from the context."""
    needs: list["Stage"] = field(default_factory=list)
    on_build: list[Instruction] = field(default_factory=list)
    problems: list[UnbuildableError] = field(default_factory=list)


def stages_of(definition: Definition, name: str) -> list[Stage]:
    """Returns the stages that the definition's target needs, the target last. Their names start with `name`."""
    rewriter = _Rewriter(definition, name)
    for instruction in instructions_in(definition.dockerfile, definition.source):
        rewriter.add(instruction)
    target = rewriter.named.get((definition.target or str(len(rewriter.stages) - 1)).lower())
    if target is None:
        raise unusable(definition.source, f"has no stage {definition.target}" if rewriter.stages else "has no FROM")
    # As with BuildKit, a stage that the target does not need is never built, so its problems do not count.
    needed = {target.name}
    for stage in reversed(rewriter.stages):
        needed |= {other.name for other in stage.needs if stage.name in needed}
    stages = [stage for stage in rewriter.stages if stage.name in needed]
    if problem := next((problem for stage in stages for problem in stage.problems), None):
        raise problem
    return stages


class _Rewriter:
    def __init__(self, definition: Definition, name: str) -> None:
        self._definition, self._name = definition, name
        self._global_arguments: dict[str, str] = {}
        self.stages: list[Stage] = []
        self.named: dict[str, Stage] = {}
        """The stages so far, by their names and numbers in the project's Dockerfile."""

    def add(self, instruction: Instruction) -> None:
        match instruction.keyword:
            case "FROM":
                self._start_stage(instruction)
            case "ARG":
                self._declare(instruction)
            case keyword if not self.stages:
                raise unusable(self._definition.source, f"has {keyword[:20]} before its first FROM")
            case "COPY" | "ADD":
                self._copy(instruction)
            case "RUN":
                self._run(instruction)
            case "SHELL":
                self.stages[-1].shell = instruction.words
                self._keep(instruction)
            case "ONBUILD":
                self.stages[-1].on_build.append(parsed(instruction.text))
            case keyword if keyword in _KEPT:
                self._keep(instruction)
            case keyword if keyword not in _DROPPED:
                self._refuse(f"has the unknown instruction {keyword[:20]}", "Correct that")

    def _keep(self, instruction: Instruction, *sources: Source) -> None:
        self.stages[-1].steps.append((instruction, sources))

    def _refuse(self, problem: str, fix: str = "Name a Dockerfile that does without it") -> None:
        self.stages[-1].problems.append(unusable(self._definition.source, problem, fix))

    def _start_stage(self, instruction: Instruction) -> None:
        written, *rest = instruction.words or [""]
        image = expanded(written, self._global_arguments)
        parent = None if image.isdecimal() else self.named.get(image.lower())
        stage = Stage(f"{self._name}-stage-{len(self.stages)}", parent.image if parent else image)
        self.named |= dict.fromkeys([str(len(self.stages)), *(alias.lower() for alias in rest[1:])], stage)
        self.stages.append(stage)
        if not re.fullmatch(r"\w([\w./:@-]*\w)?", image):
            self._refuse(f"names no image in `FROM {written}`", "Give its arguments defaults")
        # Without BuildKit, no variable names the machine's own platform, which is the default anyway.
        flags = tuple(flag for flag in instruction.flags if "$" not in flag[1])
        self._keep(Instruction("FROM", f"{parent.name if parent else image} AS {stage.name}", flags))
        if parent:
            stage.shell, stage.needs = parent.shell, [parent]
            for trigger in parent.on_build:
                self.add(trigger)

    def _declare(self, instruction: Instruction) -> None:
        given, declared = self._definition.arguments, self._global_arguments
        for word in instruction.words:
            name, has_default, default = word.partition("=")
            if not self.stages:
                if name in given or has_default:
                    declared[name] = given.get(name, expanded(default, declared))
            elif name in given or (name in declared and not has_default):
                self._keep(Instruction("ARG", f"{name}={quoted((declared | dict(given))[name])}"))
            else:
                self._keep(instruction if len(instruction.words) == 1 else _argument(name, has_default, default))

    def _origin(self, name: str | None) -> tuple[str, str]:
        """Returns the flag with which to copy from a stage, from an image, or else from the context."""
        if stage := self.named.get((name or "").lower()):
            self.stages[-1].needs.append(stage)
        return "from", stage.name if stage else name or f"{self._name}-context"

    def _copy(self, instruction: Instruction) -> None:
        flags, paths = dict(instruction.flags), instruction.words[:-1]
        origin, mode = flags.pop("from", None), flags.pop("chmod", None)
        flags.pop("link", None)
        is_add, is_remote = instruction.keyword == "ADD", any(map(_REMOTE.match, paths))
        if mode and (origin or is_remote or not re.fullmatch("[0-7]{3,4}", mode)):
            flags["chmod"] = mode
        if unknown := sorted(flags.keys() - {"chown"}) or (["<<"] if instruction.heredocs else []):
            word = unknown[0] if instruction.heredocs else f"--{unknown[0]}"
            self._refuse(f"has a `{instruction.keyword} {word}` that only BuildKit can build")
        elif not paths:
            self._refuse(f"has a {instruction.keyword} with no destination", "Correct that")
        elif is_add and is_remote:
            self._keep(replace(instruction, flags=tuple(flags.items())))
        elif is_add and any(map(_ARCHIVE.search, paths)):
            self._refuse("unpacks an archive with ADD", "Name a Dockerfile that uses COPY and `tar` for it")
        else:
            sources = () if origin else (Source(path, int(mode, 8) if mode else None) for path in paths)
            self._keep(Instruction("COPY", instruction.text, (self._origin(origin), *flags.items())), *sources)

    def _run(self, instruction: Instruction) -> None:
        for mount in _mounts(instruction):
            kind, target = mount.get("type", "bind"), next(filter(None, map(mount.get, _TARGET_KEYS)), "")
            if kind == "bind":
                # The files are copied in instead, and stay.
                source, origin = mount.get("source") or mount.get("src") or ".", mount.get("from")
                copy = Instruction("COPY", json.dumps([source, target]), (self._origin(origin),))
                self._keep(copy, *(() if origin else [Source(source)]))
            elif kind in ("secret", "ssh") and mount.get("required", "false") != "false":
                self._refuse(f"requires a mount of the type {kind}, and a task holds no secret")
        text, shell = instruction.text, self.stages[-1].shell
        if instruction.heredocs:
            is_whole_script = re.fullmatch(r"<<\S+", text)
            script = instruction.heredocs.rpartition("\n")[0] if is_whole_script else f"{text}\n{instruction.heredocs}"
            if script.startswith("#!"):
                shell = [*script[2:].partition("\n")[0].split(), "-c"]
            text = json.dumps([*shell, f"{script}\n"])
        self._keep(Instruction("RUN", text))


def _mounts(instruction: Instruction) -> Iterator[dict[str, str]]:
    for name, value in instruction.flags:
        if name == "mount":
            options = (option.partition("=") for option in re.sub("[\"']", "", value).split(","))
            yield {key.lower(): given if has_value else "true" for key, has_value, given in options}


def _argument(name: str, has_default: str, default: str) -> Instruction:
    """Declares one of the arguments of an `ARG` that has several, which older builders refuse."""
    return Instruction("ARG", f"{name}={json.dumps(default, ensure_ascii=False)}" if has_default else name)
