"""Turns requirements into exact versions, as near as can be to those of the day of a commit."""

import contextlib
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from datetime import datetime, timedelta

from packaging.specifiers import SpecifierSet
from packaging.version import Version

from ownbench.tasks.recipes.python.lines import exact_versions, holds_in_sandbox, names_in, parsed
from ownbench.tasks.recipes.python.resolver import BUILDERS, TOOLS_DAY, NoSolutionError, Resolver

SOON = timedelta(days=30)
YEAR = timedelta(days=365)


@dataclass(frozen=True)
class Pins:
    lines: tuple[str, ...] = ()
    late: tuple[str, ...] = ()
    """Packages whose version is neither locked nor known to have been out on the day."""
    are_loosened: bool = False
    """Whether the requirements contradict each other, so that some ranges were overstepped."""

    @property
    def text(self) -> str:
        return "".join(f"{line}\n" for line in self.lines)


def pin(resolver: Resolver, requirements: Collection[str], locked: Mapping[str, str], day: datetime) -> Pins:
    if not requirements:
        return Pins()
    with contextlib.suppress(NoSolutionError):
        builders = [resolver.newest(name, day) for name in names_in(requirements) & BUILDERS if day < TOOLS_DAY]
        preferred = exact_versions(line for lines in builders for line in lines) | dict(locked)
        return Pins(tuple(resolver.resolve(requirements, preferred, day)))
    locked = dict(locked) | exact_versions(requirements)
    try:
        return _nearest(resolver, requirements, locked, day)
    except NoSolutionError as error:
        with contextlib.suppress(NoSolutionError):
            loose = _nearest(resolver, _loosened(requirements), locked, day)
            return Pins(loose.lines, loose.late, are_loosened=True)
        raise error from None


def _nearest(resolver: Resolver, requirements: Collection[str], locked: Mapping[str, str], day: datetime) -> Pins:
    """For when a release of the day was since deleted, or came out just after, or an index gives no dates."""
    for until in (day + SOON, max(day + YEAR, TOOLS_DAY)):
        with contextlib.suppress(NoSolutionError):
            return _preferring_the_day(resolver, requirements, locked, day, until)
    return _preferring_the_day(resolver, requirements, locked, day, None)


def _preferring_the_day(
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
    used = exact_versions(str(pin) for pin in parsed(lines) if holds_in_sandbox(pin.marker, resolver.python))
    late = [name for name, version in used.items() if not _is_at_most(version, preferred.get(name))]
    return Pins(tuple(lines), tuple(late))


def _is_at_most(version: str, limit: str | None) -> bool:
    return limit is not None and Version(version) <= Version(limit)


def _loosened(requirements: Collection[str]) -> list[str]:
    """Only the lower bounds are kept."""
    loose = list(parsed(requirements))
    for requirement in loose:
        requirement.specifier = SpecifierSet(",".join(str(c) for c in requirement.specifier if c.operator == ">="))
    return list(map(str, loose))
