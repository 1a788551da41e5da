"""Defines the marks that stand, inside a text, for what cannot be known without running CI.

The marks are Unicode noncharacters. Being text, they follow a value through every substitution, so that a URL made
from a secret is still known to hold one.
"""

import posixpath
import re

UNKNOWN = "\ufdd0"
SECRET = "\ufdd1"
ROOT = "/\ufdd2"
"""The absolute path of the repository's top folder."""
MAX_VALUE_LENGTH = 8000
VARIABLE_NAME = r"[A-Za-z_][A-Za-z0-9_]*"
ASSIGNMENT = re.compile(rf"({VARIABLE_NAME})=(.*)", re.DOTALL)


class Glob(str):
    """A word with a `*` that the shell would expand."""


def is_known(text: str) -> bool:
    return UNKNOWN not in text and SECRET not in text


def unknown_like(*texts: str) -> str:
    """Returns the mark for a value that is computed from these texts in an unknown way."""
    return SECRET if any(SECRET in text for text in texts) else UNKNOWN


def bounded(text: str) -> str:
    """Gives up on a value that is too long, as one that doubles itself soon is."""
    return text if len(text) <= MAX_VALUE_LENGTH else unknown_like(text)


def is_within(path: str, folder: str = ROOT) -> bool:
    return is_known(path) and f"{path}/".startswith(f"{folder.rstrip('/')}/")


def absolute(path: str, folder: str = ROOT) -> str:
    if not is_known(path) or path.startswith("~"):
        return unknown_like(path)
    joined = posixpath.join(folder, path)
    return posixpath.normpath(joined) if is_known(joined) else UNKNOWN


def shown(text: str) -> str:
    """Returns a repository's text as one short line that is safe to print."""
    text = re.sub(r"://\S*@", "://…@", text[:300]).replace(f"{ROOT}/", "").replace(ROOT, ".")
    text = "".join(letter if letter.isprintable() else "…" for letter in " ".join(text.split()))
    return text if len(text) <= 100 else f"{text[:99]}…"


def name_parts(name: str) -> set[str]:
    """Splits a name such as `scripts/deploy_docs.sh` into lower-case words."""
    return set(re.findall(r"[a-z]+", name.lower()))
