"""Picks, from the `setup` commands in the settings, those that build something from the tree."""

import re
from collections.abc import Iterable

_ONLY_FETCHES = re.compile(
    r"\s*(sudo )?(apt(-get)?|curl|wget|git (clone|fetch|submodule)|cpanm?|gem install|bundle (install|config)"
    r"|composer install|go (mod download|install \S+@)|cargo (fetch|install)|rustup|corepack|mix deps\.get"
    r"|(python[\d.]* -m |uv )?pip3? install|uv (sync|venv)|(poetry|pdm|pipenv) (install|sync)"
    r"|(npm|pnpm|yarn|bun) (ci|i|install|add)|yarn(?= *($|--)))(?![\w-])[^\n;|]*"
)


def build_steps(commands: Iterable[str]) -> tuple[str, ...]:
    """A plain chain of `&&` is taken apart, so that `npm ci && npm run build` leaves its second half."""
    chains = ([command] if re.search(r"""["'`(){}\n;|]""", command) else command.split("&&") for command in commands)
    steps = (step.strip() for chain in chains for step in chain)
    return tuple(step for step in steps if "&&" in step or not _ONLY_FETCHES.fullmatch(step))
