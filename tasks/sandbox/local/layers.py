"""Saves built environments as folders that work like image layers: built once, then cloned into each sandbox."""

import json
import os
import shutil
from dataclasses import dataclass
from pathlib import Path

SNIFF_BYTES = 8192


@dataclass(frozen=True)
class Layer:
    """Stores a built environment as `root/`, with a `layer.json` that says how to relocate it."""

    path: Path

    @property
    def is_usable(self) -> bool:
        """Tells whether the layer is built, has not moved, and still links to the same programs, such as its Python.

        A layer refers to the caches beside it in too many ways to correct, so one that has moved must be built again.
        """
        try:
            metadata = json.loads((self.path / "layer.json").read_text())
        except (FileNotFoundError, NotADirectoryError, ValueError):
            return False
        return metadata.get("saved_as") == str(self.path) and all(
            os.path.realpath(link) == program and Path(program).exists()
            for link, program in metadata["programs"].items()
        )

    def save(self, root: Path, scratch: Path) -> None:
        """Saves the sandbox at `root` as this layer, and lists the files that contain that path."""
        files = [Path(folder, name) for folder, folders, names in os.walk(root) for name in (*names, *folders)]
        links = (path.readlink() for path in files if path.is_symlink())
        metadata = {
            "built_in": str(root),
            "mentions": [str(path.relative_to(root)) for path in files if _mentions(path, root)],
            "saved_as": str(self.path),
            "programs": {str(link): os.path.realpath(link) for link in links if _is_a_program_outside(link, root)},
        }
        _copy_tree(root, scratch / "layer" / "root")
        (scratch / "layer" / "layer.json").write_text(json.dumps(metadata))
        self.path.parent.mkdir(parents=True, exist_ok=True)
        (scratch / "layer").rename(self.path)

    def clone(self, root: Path) -> None:
        """Copies the layer to `root`, and replaces the path where it was built in text files and links."""
        metadata = json.loads((self.path / "layer.json").read_text())
        old, new = os.fsencode(metadata["built_in"]), bytes(root)
        _copy_tree(self.path / "root", root)
        for name in metadata["mentions"]:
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
