"""Hides the user's keys and agent settings from Harbor's adapters, which would copy them into the sandbox."""

import os
import re
import threading
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager

MIN_SECRET_CHARACTERS = 8
_SECRET = re.compile("KEY|TOKEN|SECRET|PASSWORD|CREDENTIAL|AUTH_STRING")
_READ_BY_ADAPTERS = re.compile(
    r"(ANTHROPIC|CLAUDE|CODEX|OPENAI|OPENROUTER|GEMINI|MSWEA|LLM)_.+|AWS_BEARER_TOKEN_BEDROCK|MAX_THINKING_TOKENS"
    r"|(?!PREFECT_).+_API_KEY"
)
_lock = threading.Lock()
_holders: set[object] = set()
_hidden: dict[str, str] = {}


@contextmanager
def secrets_hidden(key_variables: Collection[str], except_for: Collection[str] = ()) -> Iterator[None]:
    """Removes API keys and agent settings from this process's environment until the block ends.

    An agent then depends only on its config, and not on the user's shell. On a Dask worker several attempts are inside
    this block at once, and the last one to leave restores the variables.
    """
    holder = object()
    with _lock:
        _holders.add(holder)
        for name in list(os.environ):
            if name in key_variables or (_READ_BY_ADAPTERS.fullmatch(name) and name not in except_for):
                _hidden[name] = os.environ.pop(name)
    try:
        yield
    finally:
        with _lock:
            _holders.remove(holder)
            if not _holders:
                os.environ.update(_hidden)
                _hidden.clear()


def without_secrets(variables: Mapping[str, str]) -> dict[str, str]:
    """Drops each variable whose value is a secret in this process's environment.

    This covers the secrets that `secrets_hidden` leaves because ownbench needs them, such as git's and Prefect's.
    """
    secrets = {
        value for name, value in os.environ.items() if _SECRET.search(name) and len(value) >= MIN_SECRET_CHARACTERS
    }
    return {name: value for name, value in variables.items() if value not in secrets}
