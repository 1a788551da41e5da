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
    def exists(self) -> bool:
        return self.path.exists()

    def save(self, root: Path, scratch: Path) -> None:
        """Keeps a built sandbox, with a list of the files that name the place where it was built."""
        files = (Path(folder, name) for folder, folders, names in os.walk(root) for name in (*names, *folders))
        mentions = [str(path.relative_to(root)) for path in files if _mentions(path, root)]
        _copy_tree(root, scratch / "layer" / "root")
        (scratch / "layer" / "layer.json").write_text(json.dumps({"built_in": str(root), "mentions": mentions}))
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
