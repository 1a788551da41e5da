"""Reads from a Dockerfile where the image keeps the repository's files, and how it starts a command."""

import json
import posixpath
import re
from dataclasses import dataclass, field, replace

from ownbench.tasks.recipes.ci.documents import texts
from ownbench.tasks.recipes.ci.interpolation import interpolate
from ownbench.tasks.recipes.ci.options import parse_options
from ownbench.tasks.recipes.ci.shell import split_words
from ownbench.tasks.recipes.ci.trace import Shell
from ownbench.tasks.recipes.ci.values import ASSIGNMENT, absolute, is_within


@dataclass(frozen=True)
class Image:
    """One stage of a Dockerfile."""

    base: str = ""
    workdir: str = "/"
    env: dict[str, str] = field(default_factory=dict)
    copies: tuple[tuple[str, str], ...] = ()
    """Pairs of a path in the image and the path in the tree that it was copied from, the latest first."""
    entrypoint: tuple[str, ...] = ()
    command: tuple[str, ...] = ()


def read_image(path: str, context: str, target: str, shell: Shell) -> Image:
    """Returns the stage that `target` names, or the last one."""
    stages: dict[str, Image] = {}
    arguments: dict[str, str] = {}
    name = ""
    lines = [line for line in (shell.read(path) or "").splitlines() if not line.lstrip().startswith("#")]
    for line in "\n".join(lines).replace("\\\n", " ").splitlines():
        keyword, _, rest = line.strip().partition(" ")
        image = stages.get(name, Image())
        shell.spend(1 + (len(arguments) + len(image.env) + len(image.copies)) // 20)
        expanded = interpolate(rest.strip(), arguments | image.env)
        if keyword.upper() == "FROM" and (words := parse_options(expanded.split()).operands):
            name = words[-1].lower()
            stages[name] = stages.get(words[0].lower(), Image(words[0]))
        elif keyword.upper() == "ARG":
            arguments |= _assignments(expanded)
        elif keyword.upper() in ("ENTRYPOINT", "CMD"):
            start = tuple(_listed(rest) or ["sh", "-c", rest])
            is_command = keyword.upper() == "CMD"
            stages[name] = replace(image, command=start) if is_command else replace(image, entrypoint=start)
        else:
            stages[name] = _apply(image, keyword.upper(), expanded, context, shell)
    return stages.get(target.lower()) or stages.get(name, Image())


def _apply(image: Image, keyword: str, rest: str, context: str, shell: Shell) -> Image:
    if keyword == "WORKDIR":
        return replace(image, workdir=absolute(rest.strip("\"'"), image.workdir))
    if keyword == "ENV":
        modern = rest if "=" in rest.partition(" ")[0] else re.sub(r"\s+(.*)", r'="\1"', rest.replace('"', ""))
        return replace(image, env=image.env | _assignments(modern))
    options = parse_options(rest.split())
    if keyword not in ("COPY", "ADD") or options.has("--from") or not options.operands:
        return image
    *sources, destination = _listed(" ".join(options.operands)) or options.operands
    copies = []
    for source in (absolute(source.lstrip("/"), context) for source in sources):
        inside = absolute(destination, image.workdir)
        is_into_folder = destination.endswith(("/", ".")) or len(sources) > 1 or inside == image.workdir
        if source in shell.trace.files.entries and is_into_folder:
            inside = posixpath.join(inside, posixpath.basename(source))
        copies += [(inside, source)] if is_within(source) and shell.exists(source) else []
    return replace(image, copies=(*copies, *image.copies))


def _assignments(text: str) -> dict[str, str]:
    return {match[1]: match[2] for word in split_words(text) if (match := ASSIGNMENT.fullmatch(word))}


def _listed(text: str) -> list[str]:
    try:
        return texts(json.loads(text)) if text.lstrip().startswith("[") else []
    except ValueError:
        return []
