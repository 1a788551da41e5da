"""The three kinds of agent: a packaged one, any other of Harbor's, and a command."""

import difflib
import hashlib
from dataclasses import dataclass, field
from importlib.metadata import version
from pathlib import Path
from typing import Any, ClassVar

from harbor.agents.base import BaseAgent
from harbor.agents.factory import AgentFactory
from harbor.agents.installed.base import BaseInstalledAgent
from harbor.models.model_api_format import ModelApiFormat
from harbor.models.trial.config import AgentConfig

from ownbench.schemas.errors import UsageError
from ownbench.schemas.settings.agents import COMMAND
from ownbench.tasks.agents.command import CommandAgent
from ownbench.tasks.agents.image_install import image_with
from ownbench.tasks.agents.matrix import ConfigSpec
from ownbench.tasks.agents.pypi_install import MOUNT, PACKAGES, Installation, program_version
from ownbench.tasks.llm.catalog import is_responses_only, needs_responses_for_tools
from ownbench.tasks.llm.gateway.upstream import Api
from ownbench.tasks.sandbox.docker.environment import DockerEnvironment
from ownbench.warehouse.workspace import Workspace

TOKEN_VARIABLE = "OWNBENCH_GATEWAY_TOKEN"
FORMAT_OPTION = "model_api_format"
_FORMATS = {
    Api.MESSAGES: ModelApiFormat.ANTHROPIC_MESSAGES,
    Api.CHAT: ModelApiFormat.OPENAI_CHAT_COMPLETIONS,
    Api.RESPONSES: ModelApiFormat.OPENAI_RESPONSES,
}


@dataclass(frozen=True)
class GatewayAddress:
    """One trial's way to the gateway. The address is the same in the sandbox and on the host."""

    url: str
    token: str = field(repr=False)


@dataclass(frozen=True)
class Harness:
    """A command, and the base of the other kinds."""

    config_spec: ConfigSpec
    always_calls: ClassVar[bool] = False
    """If so, a trial with no call of the model shows that the program is broken."""

    @property
    def provider(self) -> str:
        return (self.config_spec.model or "").partition("/")[0]

    @property
    def wire_model(self) -> str:
        return (self.config_spec.model or "").partition("/")[2]

    @property
    def api(self) -> Api:
        """The format in which it will call its model."""
        if self.provider == "anthropic":
            return Api.MESSAGES
        return Api.RESPONSES if is_responses_only(self.wire_model) else Api.CHAT

    @property
    def installs_itself(self) -> bool:
        return False

    def version(self, workspace: Workspace) -> str:
        return self.config_spec.settings.version or "unversioned"

    def install(self, workspace: Workspace) -> None:
        """What is needed once, before any trial."""

    def note_version(self, workspace: Workspace, version: str) -> None:
        """What it said of itself where another machine installed it."""

    async def install_into(self, sandbox: DockerEnvironment, config: AgentConfig) -> None:
        """Puts the program into a sandbox that has yet to start."""

    def agent_config(self, line: GatewayAddress | None, folder: Path | None) -> AgentConfig:
        variables = {"OWNBENCH_EFFORT": self.config_spec.effort} if self.config_spec.effort else {}
        secret = {}
        if line:
            variables |= {"OWNBENCH_MODEL": self.wire_model, "OWNBENCH_GATEWAY_URL": line.url}
            variables |= {"ANTHROPIC_BASE_URL": line.url, "OPENAI_BASE_URL": f"{line.url}/v1"}
            secret = dict.fromkeys((TOKEN_VARIABLE, "ANTHROPIC_API_KEY", "OPENAI_API_KEY"), line.token)
        given = {"command": self.config_spec.settings.command, "folder": folder and str(folder)}
        kwargs = given | {"variables": self.config_spec.settings.env | variables}
        return AgentConfig(import_path=CommandAgent.import_path(), kwargs=kwargs, env=secret)


class HarborHarness(Harness):
    always_calls = True

    @property
    def adapter(self) -> type[BaseAgent]:
        try:
            return AgentFactory.get_agent_class_from_config(AgentConfig(name=self.config_spec.harness))
        except (ValueError, ImportError, TypeError) as error:
            known = [*PACKAGES, COMMAND]
            close = difflib.get_close_matches(
                self.config_spec.harness.lower(), [*known, *AgentFactory.registered_names()], 1
            )
            raise self._wrong(
                f"has a harness, {self.config_spec.harness}, that Harbor cannot load",
                f"did you mean {close[0]}?" if close else f"use {', '.join(known)} or the name of a Harbor agent",
            ) from error

    @property
    def api(self) -> Api:
        chosen = [api for api in Api if _FORMATS[api] == self.config_spec.settings.options.get(FORMAT_OPTION)]
        best = Api.RESPONSES if needs_responses_for_tools(self.wire_model) else super().api
        for api in (*chosen, best, super().api, *Api):
            if api in self._apis:
                return api
        raise self._wrong(
            f"has a harness, {self.config_spec.harness}, that cannot be pointed at the gateway",
            "choose one that takes an Anthropic or OpenAI base URL",
        )

    @property
    def _apis(self) -> list[Api]:
        """Those in which it can be pointed at the gateway."""
        connection = self.adapter.MODEL_CONNECTION
        if not (connection and self.adapter.capabilities.base_url):
            return []
        return [api for api in Api if _FORMATS[api] in (connection.supported_api_formats or _FORMATS.values())]

    @property
    def installs_itself(self) -> bool:
        return issubclass(self.adapter, BaseInstalledAgent)

    def version(self, workspace: Workspace) -> str:
        self._check_options()
        if not self.installs_itself:
            return f"harbor {version('harbor')}"
        if self.config_spec.settings.version is None:
            raise self._wrong("has no `version`, so its trials might not run the same program", 'add version = "..."')
        return self.config_spec.settings.version

    async def install_into(self, sandbox: DockerEnvironment, config: AgentConfig) -> None:
        kwargs = config.kwargs | ({"skip_install": False} if self.installs_itself else {})
        label = hashlib.sha256(repr((self.config_spec.harness, sorted(kwargs.items()))).encode()).hexdigest()[:12]
        sandbox.image = await image_with(sandbox, config.model_copy(update={"kwargs": kwargs}), label)

    def agent_config(self, line: GatewayAddress | None, folder: Path | None) -> AgentConfig:
        assert line is not None
        speaks_anthropic = self.api is Api.MESSAGES
        must_be_told = FORMAT_OPTION in self.config_spec.settings.options or (
            self.api is Api.RESPONSES and Api.CHAT in self._apis
        )
        return AgentConfig(
            name=self.config_spec.harness,
            model_name=f"{'anthropic' if speaks_anthropic else 'openai'}/{self.wire_model}",
            base_url=line.url if speaks_anthropic else f"{line.url}/v1",
            model_api_key_name=TOKEN_VARIABLE,
            model_api_format=_FORMATS[self.api] if must_be_told else None,
            env=self.config_spec.settings.env | {TOKEN_VARIABLE: line.token},
            kwargs=self._options(),
        )

    def _options(self) -> dict[str, Any]:
        options: dict[str, Any] = dict(self.config_spec.settings.options)
        options.pop(FORMAT_OPTION, None)  # Harbor takes it beside the options
        if self.config_spec.effort:
            options["reasoning_effort"] = self.config_spec.effort
        if self.adapter.capabilities.native_web_tools:
            options["disable_web_search"] = True
        if self.installs_itself:
            options |= {
                "skip_install": not self.config_spec.is_remote,
                "version": None if isinstance(self, PyPIHarness) else self.config_spec.settings.version,
            }
        return options

    def _check_options(self) -> None:
        try:
            used = _FORMATS[self.api]  # it raises for a harness that the gateway cannot serve
            if self.config_spec.settings.options.get(FORMAT_OPTION, used) != used:
                raise ValueError(f"`{FORMAT_OPTION}` must be {' or '.join(_FORMATS[api] for api in self._apis)}")
            self.adapter.parse_options(self._options())
        except ValueError as error:
            said = " ".join(str(error).partition("\nSee harbor")[0].split()).rstrip(".")
            raise self._wrong(f"is refused by its harness ({said})", "correct `effort` or `options`") from error

    def _wrong(self, cause: str, fix: str) -> UsageError:
        return UsageError(f"the config {self.config_spec.name} {cause}.", fix)


class PyPIHarness(HarborHarness):
    def version(self, workspace: Workspace) -> str:
        self._check_options()
        return self._installation(workspace).version()

    def install(self, workspace: Workspace) -> None:
        self._installation(workspace).ensure()

    def note_version(self, workspace: Workspace, version: str) -> None:
        self._installation(workspace).note_version(version)

    async def install_into(self, sandbox: DockerEnvironment, config: AgentConfig) -> None:
        installation = self._installation(sandbox.workspace)
        sandbox.container.binds.append(f"{installation.volume}:{MOUNT}:ro")
        sandbox.programs.append(installation.program)

    def _installation(self, workspace: Workspace) -> Installation:
        package = PACKAGES[self.config_spec.harness]
        return Installation(workspace, package, self.config_spec.settings.version or package.release)


class RemotePyPIHarness(HarborHarness):
    """In a remote sandbox its adapter installs the program from its maker, by the program's own version."""

    def version(self, workspace: Workspace) -> str:
        self._check_options()
        return self._release

    def install(self, workspace: Workspace) -> None:
        program_version(PACKAGES[self.config_spec.harness], self._release)

    def agent_config(self, line: GatewayAddress | None, folder: Path | None) -> AgentConfig:
        config = super().agent_config(line, folder)
        config.kwargs["version"] = program_version(PACKAGES[self.config_spec.harness], self._release)
        return config

    @property
    def _release(self) -> str:
        return self.config_spec.settings.version or PACKAGES[self.config_spec.harness].release


def harness_for(config_spec: ConfigSpec) -> Harness:
    if config_spec.harness == COMMAND:
        return Harness(config_spec)
    if config_spec.harness not in PACKAGES:
        return HarborHarness(config_spec)
    return RemotePyPIHarness(config_spec) if config_spec.is_remote else PyPIHarness(config_spec)
