"""Separates a project's own container from the rest of a task's Dockerfile, so that each is built by itself.

Docker hands build arguments to every stage, and ownbench's hold the user's credentials. Built apart, the project's
steps get only what `docker build` would give them.
"""

import hashlib
import os
import re
import shutil
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

_SECTION = re.compile(r"(?ms)^# Start of (container-\d+)\b.*?^# End of \1\n")


@dataclass(frozen=True)
class ContainerSection:
    """The stages of a task's Dockerfile that come from one project."""

    name: str
    dockerfile: str
    archive: Path

    @property
    def digest(self) -> str:
        digest = hashlib.sha256(self.dockerfile.encode())
        if self.archive.is_file():
            with self.archive.open("rb") as file:
                digest.update(hashlib.file_digest(file, "sha256").digest())
        return digest.hexdigest()

    def write_context(self, folder: Path, architecture: str) -> Path:
        """Fills an empty folder with all that this container's build needs, and returns it."""
        # Only BuildKit fills these in.
        platform = {"PLATFORM": f"linux/{architecture}", "OS": "linux", "ARCH": architecture}
        declaration = re.compile(r"(?m)^ARG (?:TARGET|BUILD)(PLATFORM|OS|ARCH)$")
        text = declaration.sub(lambda found: f"{found[0]}={platform[found[1]]}", self.dockerfile)
        (folder / "Dockerfile").write_text(text, encoding="utf-8")
        if self.archive.is_file():
            (folder / self.archive.parent.name).mkdir()
            _link_or_copy(self.archive, folder / self.archive.parent.name / self.archive.name)
        return folder


def container_sections(environment: Path) -> list[ContainerSection]:
    sections = _SECTION.finditer((environment / "Dockerfile").read_text(encoding="utf-8"))
    return [ContainerSection(it[1], it[0], environment / "containers" / f"{it[1]}.tar") for it in sections]


def write_rest(environment: Path, folder: Path, images: Mapping[str, str]) -> Path:
    """Copies an environment into a folder, with built images in place of the containers' stages, and returns it."""
    for name in {path.name for path in environment.iterdir()} - {"Dockerfile", "containers"}:
        if (environment / name).is_dir():
            shutil.copytree(environment / name, folder / name, copy_function=_link_or_copy)
        else:
            _link_or_copy(environment / name, folder / name)
    text = (environment / "Dockerfile").read_text(encoding="utf-8")
    text = _SECTION.sub(lambda found: f"FROM {images[found[1]]} AS {found[1]}\n", text)
    (folder / "Dockerfile").write_text(text, encoding="utf-8")
    return folder


def _link_or_copy(source: str | Path, destination: str | Path) -> None:
    try:
        os.link(source, destination)
    except OSError:  # another file system
        shutil.copy2(source, destination)
