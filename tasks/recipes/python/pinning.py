"""Resolves requirements to exact versions, as close as possible to those available on the day of a commit."""

import contextlib
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from datetime import datetime, timedelta

from packaging.specifiers import SpecifierSet
from packaging.version import Version

from ownbench.tasks.recipes.python.requirement_lines import exact_versions, marker_applies, names_in, parsed
from ownbench.tasks.recipes.python.resolver import BUILDERS, MIN_BUILD_TOOLS_DATE, NoSolutionError, Resolver

SOON = timedelta(days=30)
YEAR = timedelta(days=365)


@dataclass(frozen=True)
class Pins:
    """The exact versions that a list of requirements resolved to."""

    lines: tuple[str, ...] = ()
    late: tuple[str, ...] = ()
    """Packages whose version is neither locked nor known to have been released by the day of the commit."""
    is_loosened: bool = False
    """Whether the requirements conflict, so that only their lower bounds were kept."""

    @property
    def text(self) -> str:
        return "".join(f"{line}\n" for line in self.lines)


def pin(resolver: Resolver, requirements: Collection[str], locked: Mapping[str, str], day: datetime) -> Pins:
    """Resolves as of `day`, preferring locked versions. Failing that, allows later releases, then looser ranges."""
    if not requirements:
        return Pins()
    with contextlib.suppress(NoSolutionError):
        builders = [
            resolver.newest(name, day) for name in names_in(requirements) & BUILDERS if day < MIN_BUILD_TOOLS_DATE
        ]
        preferred = exact_versions(line for lines in builders for line in lines) | dict(locked)
        return Pins(tuple(resolver.resolve(requirements, preferred, day)))
    locked = dict(locked) | exact_versions(requirements)
    try:
        return _resolve_later(resolver, requirements, locked, day)
    except NoSolutionError as error:
        with contextlib.suppress(NoSolutionError):
            loose = _resolve_later(resolver, _loosened(requirements), locked, day)
            return Pins(loose.lines, loose.late, is_loosened=True)
        raise error from None


def _resolve_later(resolver: Resolver, requirements: Collection[str], locked: Mapping[str, str], day: datetime) -> Pins:
    """Resolves with ever later cutoffs, for a release that was deleted, came out just after `day` or has no date."""
    for until in (day + SOON, max(day + YEAR, MIN_BUILD_TOOLS_DATE)):
        with contextlib.suppress(NoSolutionError):
            return _resolve_preferring_day(resolver, requirements, locked, day, until)
    return _resolve_preferring_day(resolver, requirements, locked, day, None)


def _resolve_preferring_day(
    resolver: Resolver, requirements: Collection[str], locked: Mapping[str, str], day: datetime, until: datetime | None
) -> Pins:
    preferred, asked = dict(locked), set(locked)
    wanted = names_in(requirements)
    # An older version may bring in packages that the newer one did not.
    while True:
        for name in sorted(wanted - asked):
            preferred |= exact_versions(resolver.newest(name, day))
        asked |= wanted
        lines = resolver.resolve(requirements, preferred, until)
        if (wanted := set(exact_versions(lines))) <= asked:
            break
    used = exact_versions(str(pin) for pin in parsed(lines) if marker_applies(pin.marker, resolver.python))
    late = [name for name, version in used.items() if not _is_at_most(version, preferred.get(name))]
    return Pins(tuple(lines), tuple(late))


def _is_at_most(version: str, limit: str | None) -> bool:
    return limit is not None and Version(version) <= Version(limit)


def _loosened(requirements: Collection[str]) -> list[str]:
    """Returns the requirements with only their lower bounds."""
    loose = list(parsed(requirements))
    for requirement in loose:
        requirement.specifier = SpecifierSet(",".join(str(c) for c in requirement.specifier if c.operator == ">="))
    return list(map(str, loose))
