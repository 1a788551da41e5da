"""Reads pyproject.toml, setup.cfg, setup.py and similar files, without running any of the project's code."""

import configparser
import json
import tomllib
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from ownbench.tasks.recipes.manifests import malformed
from ownbench.tasks.recipes.python.setup_script import SetupScript
from ownbench.tasks.repo.snapshot import Snapshot


@dataclass(frozen=True)
class Manifests:
    """The parsed packaging files of one Python project at one commit."""

    snapshot: Snapshot

    @cached_property
    def pyproject(self) -> dict[str, Any]:
        return self.toml("pyproject.toml")

    @cached_property
    def setup_cfg(self) -> configparser.ConfigParser:
        return self.ini("setup.cfg")

    @cached_property
    def setup_py(self) -> SetupScript:
        return SetupScript(self.snapshot)

    @cached_property
    def packaging_text(self) -> str:
        return "\n".join(self.snapshot.text(name) for name in ("pyproject.toml", "setup.cfg", "setup.py"))

    @property
    def name(self) -> str | None:
        name: str | None = (
            self.table("project").get("name")
            or self.table("tool", "poetry").get("name")
            or self.setup_cfg.get("metadata", "name", fallback=None)
            or self.table("tool", "flit", "metadata").get("dist-name")
            or self.table("tool", "flit", "metadata").get("module")
            or self.setup_py.text("name")
        )
        return name

    @property
    def is_package(self) -> bool:
        """Returns whether the project can be installed, and is not just run from its folder."""
        if False in (self.table("tool", "poetry").get("package-mode"), self.table("tool", "uv").get("package")):
            return False
        return "setup.py" in self.snapshot.files or "build-system" in self.pyproject or self.name is not None

    def table(self, *keys: str) -> dict[str, Any]:
        return table_in(self.pyproject, *keys)

    def toml(self, path: str) -> dict[str, Any]:
        try:
            return tomllib.loads(self.snapshot.text(path))
        except tomllib.TOMLDecodeError as error:
            raise malformed(self.snapshot, path, error) from error

    def json(self, path: str) -> dict[str, Any]:
        try:
            return dict(json.loads(self.snapshot.text(path) or "{}"))
        except (TypeError, ValueError) as error:
            raise malformed(self.snapshot, path, error) from error

    def ini(self, path: str, text: str | None = None) -> configparser.ConfigParser:
        parser = configparser.ConfigParser(interpolation=None, strict=False)
        try:
            parser.read_string(text or self.snapshot.text(path))
        except configparser.Error as error:
            raise malformed(self.snapshot, path, error) from error
        return parser


def table_in(document: dict[str, Any], *keys: str) -> dict[str, Any]:
    for key in keys:
        found = document.get(key)
        document = found if isinstance(found, dict) else {}
    return document
