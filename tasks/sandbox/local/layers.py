"""Folders that stand in for image layers: built once, then cloned to wherever a sandbox lies."""

import json
import os
import shutil
from dataclasses import dataclass
from pathlib import Path

SNIFF_BYTES = 8192


@dataclass(frozen=True)
class Layer:
    path: Path

    @property
    def is_usable(self) -> bool:
        """Whether it is built, lies where it was saved, and still links to the same programs, such as its Python.

        A layer names the caches beside it in too many ways to correct, so one that has moved must be built again.
        """
        try:
            facts = json.loads((self.path / "layer.json").read_text())
        except (FileNotFoundError, NotADirectoryError, ValueError):
            return False
        return facts.get("saved_as") == str(self.path) and all(
            os.path.realpath(link) == program and Path(program).exists() for link, program in facts["programs"].items()
        )

    def save(self, root: Path, scratch: Path) -> None:
        """Keeps a built sandbox, with a list of the files that name the place where it was built."""
        files = [Path(folder, name) for folder, folders, names in os.walk(root) for name in (*names, *folders)]
        links = (path.readlink() for path in files if path.is_symlink())
        facts = {
            "built_in": str(root),
            "mentions": [str(path.relative_to(root)) for path in files if _mentions(path, root)],
            "saved_as": str(self.path),
            "programs": {str(link): os.path.realpath(link) for link in links if _is_a_program_outside(link, root)},
        }
        _copy_tree(root, scratch / "layer" / "root")
        (scratch / "layer" / "layer.json").write_text(json.dumps(facts))
        self.path.parent.mkdir(parents=True, exist_ok=True)
        (scratch / "layer").rename(self.path)

    def clone(self, root: Path) -> None:
        facts = json.loads((self.path / "layer.json").read_text())
        old, new = os.fsencode(facts["built_in"]), bytes(root)
        _copy_tree(self.path / "root", root)
        for name in facts["mentions"]:
            original, copy = self.path / "root" / name, root / name
            copy.unlink()
            if original.is_symlink():
                copy.symlink_to(os.fsdecode(bytes(original.readlink()).replace(old, new)))
            else:
                copy.write_bytes(original.read_bytes().replace(old, new))
                shutil.copystat(original, copy)


def _is_a_program_outside(path: Path, root: Path) -> bool:
    return path.is_absolute() and not path.is_relative_to(root) and os.access(path, os.X_OK) and path.is_file()


def _mentions(path: Path, root: Path) -> bool:
    if path.is_symlink():
        return bytes(root) in bytes(path.readlink())
    if not path.is_file():
        return False
    with path.open("rb") as file:
        start = file.read(SNIFF_BYTES)
        return b"\0" not in start and bytes(root) in start + file.read()


def _copy_tree(source: Path, destination: Path) -> None:
    # Installed packages are many and nothing rewrites them in place, so they are linked, not copied.
    for part in source.iterdir():
        copy = _link_or_copy if part.name == "opt" else shutil.copy2
        shutil.copytree(part, destination / part.name, symlinks=True, copy_function=copy, dirs_exist_ok=True)


def _link_or_copy(source: str, destination: str) -> None:
    try:
        os.link(source, destination)
    except OSError:  # another file system
        shutil.copy2(source, destination)
