"""Reads a project's tox configuration without running tox."""

import itertools
import re
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from ownbench.tasks.recipes.python.manifests import Manifests, table_in

_CONDITION = re.compile(r"([\w,!{}. -]+):\s+(.*)")
_PYTHON = re.compile(r"(?:py3\.?|3\.)(\d+)")
# Environments for other jobs, and for the oldest or the unreleased versions of dependencies.
_UNUSUAL = re.compile(
    r"lint|style|docs?|mypy|typing|types?|flake8|pep8|min.*|old.*|lowest|no.*|dev.*|main|master|trunk|latest|pre|nightly"
    r"|(?:dj|django|drf)(?:main|master|dev|latest)"
)
MAX_ENVIRONMENTS = 2000


@dataclass(frozen=True)
class Tox:
    """The settings that tox would use to run a project's tests on one version of Python."""

    project: Manifests
    python: str = ""

    @cached_property
    def _toml(self) -> dict[str, Any]:
        return self.project.table("tool", "tox") or self.project.toml("tox.toml")

    @cached_property
    def _sections(self) -> dict[str, dict[str, str]]:
        ini = self.project.ini("tox.ini") if "tox.ini" in self.project.snapshot.files else self.project.setup_cfg
        if legacy := self._toml.get("legacy_tox_ini"):
            ini = self.project.ini("pyproject.toml", legacy)
        return {name.removeprefix("tox:"): dict(ini[name]) for name in ini.sections()}

    @cached_property
    def environments(self) -> list[list[str]]:
        """Returns each environment in `envlist` as a list of factors, with `py312` written as `3.12`."""
        top = self._sections.get("tox", {})
        in_toml = [name for name in self._toml.get("env_list", []) if isinstance(name, str)]
        listed = ",".join(in_toml) or top.get("envlist") or top.get("env_list", "")
        return [_factors(name) for name in _names(re.sub(r"#.*", "", listed).replace("\n", ","))]

    @property
    def pythons(self) -> set[str]:
        return {factor for factors in self.environments for factor in factors if _PYTHON.fullmatch(factor)}

    @cached_property
    def _chosen(self) -> set[str]:
        """Returns the factors of this Python's simplest environment. In a tie the last wins, as it is the newest."""
        usual = [factors for factors in self.environments if not any(map(_UNUSUAL.fullmatch, factors))]
        own = [factors for factors in usual if self.python in factors]
        own = own or [factors for factors in usual if self.pythons.intersection(factors)]
        plainest = min(reversed(own), key=len, default=[])
        return {self.python, "test", "tests", *plainest} - (self.pythons - {self.python})

    def setting(self, *spellings: str) -> list[str]:
        """Returns the lines of a setting, under the first spelling that is set, with `{toxinidir}/` removed."""
        for key in spellings:
            in_toml = table_in(self._toml, "env_run_base").get(key, [])
            if isinstance(in_toml, dict):
                in_toml = [f"{name}={value}" for name, value in in_toml.items() if isinstance(value, str)]
            lines = [" ".join(map(str, v)) if isinstance(v, list) else v for v in in_toml if not isinstance(v, dict)]
            for section in ("testenv:tests", "testenv:test", "testenv"):
                lines = lines or self._lines(section, key, depth=3)
            if lines:
                return [re.sub(r"\{tox_?(?:inidir|root)\}(?:/|\{/\})", "", line) for line in lines]
        return []

    def _lines(self, section: str, key: str, depth: int) -> list[str]:
        lines = []
        for line in self._sections.get(section, {}).get(key, "").replace("\\\n", " ").splitlines():
            if conditional := _CONDITION.fullmatch(line):
                line = conditional[2] if any(map(self._holds, _names(conditional[1]))) else ""
            if reference := re.fullmatch(r"\{\[(.+)\](\w+)\}", line):
                lines += self._lines(reference[1], reference[2], depth - 1) if depth else []
            elif line:
                lines.append(line)
        return lines

    def _holds(self, condition: str) -> bool:
        return all((factor.lstrip("!") in self._chosen) != factor.startswith("!") for factor in _factors(condition))


def _factors(name: str) -> list[str]:
    return [re.sub(rf"^(!?){_PYTHON.pattern}$", r"\g<1>3.\2", factor) for factor in name.split("-")]


def _names(listed: str) -> list[str]:
    """Expands a list such as `py3{10-12}-django{42,52}, docs` into environment names."""
    names: list[str] = []
    for entry in re.findall(r"(?:\{[^{}]*\}|[^,{}])+", re.sub(r"[ \t]", "", listed)):
        parts = (part.split(",") for part in re.split(r"[{}]", re.sub(r"(?<=[{,])(\d+)-(\d+)(?=[,}])", _range, entry)))
        names += map("".join, itertools.islice(itertools.product(*parts), MAX_ENVIRONMENTS))
    return names


def _range(ends: re.Match[str]) -> str:
    return ",".join(map(str, range(int(ends[1]), int(ends[2]) + 1)[:MAX_ENVIRONMENTS]))
