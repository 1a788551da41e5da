"""Keeps the user's keys and agent settings from Harbor's adapters, which copy what they find into the sandbox."""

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
_changing = threading.Lock()
_holders: set[object] = set()
_withheld: dict[str, str] = {}


@contextmanager
def secrets_hidden(key_variables: Collection[str], except_for: Collection[str] = ()) -> Iterator[None]:
    """Takes them out of this process's environment for a while, so that a config is what its table says.

    On a Dask worker several trials do so at once, and the last to end puts them back.
    """
    holder = object()
    with _changing:
        _holders.add(holder)
        for name in list(os.environ):
            if name in key_variables or (_READ_BY_ADAPTERS.fullmatch(name) and name not in except_for):
                _withheld[name] = os.environ.pop(name)
    try:
        yield
    finally:
        with _changing:
            _holders.remove(holder)
            if not _holders:
                os.environ.update(_withheld)
                _withheld.clear()


def without_secrets(variables: Mapping[str, str]) -> dict[str, str]:
    """For the secrets that ownbench itself still needs in its environment, such as git's and Prefect's."""
    secrets = {
        value for name, value in os.environ.items() if _SECRET.search(name) and len(value) >= MIN_SECRET_CHARACTERS
    }
    return {name: value for name, value in variables.items() if value not in secrets}
