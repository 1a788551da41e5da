"""The tables of `ownbench.toml` that say which models and agents are used."""

import re
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, Field, JsonValue, model_validator

from ownbench.schemas.records import AnySandbox
from ownbench.schemas.settings.fields import (
    Endpoint,
    KeyVariable,
    ModelName,
    SettingsSection,
    Usd,
    VariableName,
    any_case,
    one_or_many,
    path_in_repository,
    refuse_credentials,
    shaped_like,
)

COMMAND = "command"


def _is_literal(value: str) -> str:
    if re.fullmatch(r"\$\{.*\}", value):
        raise ValueError("values are taken literally, since none of your own variables may enter a sandbox")
    return value


def _file_in_repository(value: str) -> str:
    path = path_in_repository(value)
    if path == "." or path.lower().split("/")[0] == ".git" or not path.isprintable():
        raise ValueError(f"{value!r} is not the path of a file in the repository")
    return path


def _on_a_server(url: str) -> str:
    if not re.fullmatch(r"(https?|ssh|git)://[\w[][^\s]*|\w[\w.-]*@\w[\w.-]*:[^\s]+", url):
        raise ValueError("it must be the https or ssh URL of a repository on a server")
    return refuse_credentials(url)


ConfigName = Annotated[str, shaped_like(r"[A-Za-z0-9][A-Za-z0-9._-]{0,79}", "a name of letters, digits and .-_")]
HarnessName = Annotated[str, shaped_like(r"[\w.:-]{1,200}", "the name of a harness, such as claude-code")]
Effort = Annotated[str, shaped_like(r"[a-z]{1,20}", "an effort, such as high"), any_case]
Remote = Annotated[str, AfterValidator(_on_a_server)]


class PriceSettings(SettingsSection):
    """For a million tokens."""

    input_usd: Usd
    output_usd: Usd
    cached_input_usd: Usd | None = None
    cache_write_usd: Usd | None = None


class _ProviderSettings(SettingsSection):
    endpoint: Endpoint | None = None
    key_variable: KeyVariable | None = None
    prices_per_mtok: PriceSettings | None = None


class ModelSettings(_ProviderSettings):
    model: ModelName

    @property
    def provider(self) -> str:
        return self.model.partition("/")[0]

    @property
    def api_name(self) -> str:
        """The provider's name for it. A final `[1m]` only asks Claude Code for a long context, and is not sent."""
        return re.sub(r"(?i)\[1m\]$", "", self.model.partition("/")[2])


class FileText(SettingsSection):
    text: str


class ConfigSettings(_ProviderSettings):
    """One `[[config]]`, whose lists expand to a config for each combination."""

    name: ConfigName | None = None
    harness: Annotated[tuple[HarnessName, ...], Field(min_length=1), one_or_many]
    model: Annotated[tuple[ModelName, ...], one_or_many] = ()
    effort: Annotated[tuple[Effort, ...], one_or_many] = ()
    sandbox: Annotated[tuple[AnySandbox, ...], one_or_many] = ()
    version: Annotated[str, shaped_like(r"\w[\w.+-]{0,59}", "a version")] | None = None
    command: Annotated[str, Field(min_length=1)] | None = None
    folder: str | None = None
    extra_models: Annotated[tuple[ModelName, ...], one_or_many] = ()
    env: dict[VariableName, Annotated[str, AfterValidator(_is_literal)]] = {}
    options: dict[str, JsonValue] = {}
    files: dict[Annotated[str, AfterValidator(_file_in_repository)], Literal[False] | FileText | str] = {}


class ShadowSettings(SettingsSection):
    remote: Remote
    allowlist: Annotated[tuple[Remote, ...], one_or_many]
    tasks: Annotated[tuple[str, ...], one_or_many]

    @model_validator(mode="after")
    def _is_allowed(self) -> Self:
        if self.remote not in self.allowlist:
            raise ValueError(f"its remote, {self.remote}, is not in its `allowlist`")
        return self
