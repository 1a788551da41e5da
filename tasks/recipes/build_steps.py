"""Finds the `setup` commands in ownbench.toml that build from the source tree, and so must run again for grading."""

import re
from collections.abc import Iterable

_ONLY_FETCHES = re.compile(
    r"\s*(sudo )?(apt(-get)?|curl|wget|git (clone|fetch|submodule)|cpanm?|gem install|bundle (install|config)"
    r"|composer install|go (mod download|install \S+@)|cargo (fetch|install)|rustup|corepack|mix deps\.get"
    r"|(python[\d.]* -m |uv )?pip3? install|uv (sync|venv)|(poetry|pdm|pipenv) (install|sync)"
    r"|(npm|pnpm|yarn|bun) (ci|i|install|add)|yarn(?= *($|--)))(?![\w-])[^\n;|]*"
)


def build_steps(commands: Iterable[str]) -> tuple[str, ...]:
    """Returns the commands that do more than download. Of `npm ci && npm run build`, only the build is returned."""
    chains = ([command] if re.search(r"""["'`(){}\n;|]""", command) else command.split("&&") for command in commands)
    steps = (step.strip() for chain in chains for step in chain)
    return tuple(step for step in steps if "&&" in step or not _ONLY_FETCHES.fullmatch(step))
