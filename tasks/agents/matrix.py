"""Expands each `[[config]]` to the combinations of its lists, and picks those that a run asks for."""

import difflib
import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from itertools import product

from ownbench.schemas.errors import UsageError
from ownbench.schemas.example_models import SONNET
from ownbench.schemas.records import BASELINES, AnySandbox, SandboxKind
from ownbench.schemas.settings import Settings
from ownbench.schemas.settings.agents import COMMAND, ConfigSettings, ModelSettings, PriceSettings
from ownbench.tasks.agents.baselines import BASELINE_AGENTS

MAX_CONFIGS = 1000
MAX_NAME_CHARACTERS = 140


@dataclass(frozen=True)
class ConfigSpec:
    """One combination."""

    name: str
    settings: ConfigSettings
    harness: str
    sandbox: AnySandbox
    model: str | None = None
    effort: str | None = None
    prices: Mapping[str, PriceSettings] = field(default_factory=dict)

    @property
    def is_agent(self) -> bool:
        return self.harness not in BASELINE_AGENTS

    @property
    def is_remote(self) -> bool:
        """Whether it runs in a sandbox of Harbor's, and not one of ownbench's."""
        return not isinstance(self.sandbox, SandboxKind)

    @property
    def models(self) -> list[ModelSettings]:
        """Its own first."""
        table = self.settings
        return [
            ModelSettings(
                model=name,
                endpoint=table.endpoint,
                key_variable=table.key_variable,
                prices_per_mtok=table.prices_per_mtok or self.prices.get(name),
            )
            for name in ((self.model, *table.extra_models) if self.model else ())
        ]


def choose_configs(settings: Settings, patterns: Sequence[str], sandbox: AnySandbox) -> list[ConfigSpec]:
    """A pattern is a config's name, its table's name, or a name with `*`."""
    own = _own_cells(settings, sandbox)
    built_in = {name: ConfigSpec(name, ConfigSettings(harness=(name,)), name, sandbox) for name in BASELINE_AGENTS}
    known = built_in | own
    chosen = {} if patterns else own or built_in
    for pattern in patterns:
        matching = {
            n: config_spec
            for n, config_spec in known.items()
            if fnmatchcase(n, pattern) or config_spec.settings.name == pattern
        }
        if not matching:
            close = difflib.get_close_matches(pattern, known, n=10, cutoff=0)
            raise UsageError(f"there is no config `{pattern}`.", f"choose from {', '.join(close)}")
        chosen |= matching
    for config_spec in chosen.values():
        if config_spec.is_agent and config_spec.sandbox is SandboxKind.LOCAL:
            raise UsageError(
                f"{config_spec.name} cannot run in the local sandbox, which isolates nothing.",
                "use the docker sandbox, or run only baselines, as with --config oracle",
            )
    return list(chosen.values())


def _own_cells(settings: Settings, sandbox: AnySandbox) -> dict[str, ConfigSpec]:
    config_specs = []
    for table in settings.config:
        for config_spec in _expand(table, sandbox, settings.prices_per_mtok):
            _check(config_spec)
            config_specs.append(config_spec)
            if len(config_specs) > MAX_CONFIGS:
                raise UsageError(f"ownbench.toml expands to over {MAX_CONFIGS} configs.", "shorten its lists")
    # A name is a part of a folder's, and a Mac takes two that differ only in case for one.
    taken = Counter(config_spec.name.lower() for config_spec in config_specs)
    for config_spec in config_specs:
        if taken[config_spec.name.lower()] > 1 or (
            config_spec.name.lower() in BASELINES and config_spec.harness != config_spec.name
        ):
            raise UsageError(
                f"two configs would have the name {config_spec.name}.", "give each [[config]] a `name` of its own"
            )
    providers = {model.provider for config_spec in config_specs for model in config_spec.models}
    if unknown := settings.concurrency.keys() - providers:
        raise UsageError(
            f"[concurrency] limits {min(unknown)}, which is the provider of no config's model.",
            f"name one of {', '.join(sorted(providers))}" if providers else "remove that line",
        )
    return {config_spec.name: config_spec for config_spec in config_specs}


def _expand(table: ConfigSettings, default: AnySandbox, prices: Mapping[str, PriceSettings]) -> Iterator[ConfigSpec]:
    harnesses, models, efforts, sandboxes = (
        dict.fromkeys(values) for values in (table.harness, table.model, table.effort, table.sandbox or [default])
    )
    short = {model: model.rpartition("/")[2] for model in models}
    labels = short if len(set(short.values())) == len(short) else {model: model for model in models}
    for harness, model, effort, sandbox in product(harnesses, models or [None], efforts or [None], sandboxes):
        parts = ((harness, harnesses), (labels.get(model), models), (effort, efforts))
        # A name of the user's needs only what tells its configs apart.
        told = [part for part, choices in parts if part and (len(choices) > 1 or not table.name)]
        name = "-".join(filter(None, [table.name, *told, sandbox if len(sandboxes) > 1 else None]))
        yield ConfigSpec(re.sub(r"[^A-Za-z0-9._-]", "-", name), table, harness, sandbox, model, effort, prices)


def _check(config_spec: ConfigSpec) -> None:
    table = config_spec.settings
    given = table.model_fields_set - {"name", "harness", "sandbox"}
    providers = {model.provider for model in config_spec.models}
    faults = (
        (len(config_spec.name) > MAX_NAME_CHARACTERS, "has too long a name", "give it a short `name`"),
        (
            not config_spec.is_agent and given,
            f"is a baseline, which takes no `{min(given, default='')}`",
            "remove that key",
        ),
        (config_spec.harness == COMMAND and not table.command, "has no `command`", "add command = 'your-agent ...'"),
        (
            COMMAND not in table.harness and given & {"command", "folder"},
            "has a `command` or a `folder`, which its harness would ignore",
            'remove it, or set harness = "command"',
        ),
        (
            config_spec.is_agent and config_spec.harness != COMMAND and not config_spec.model,
            "has no `model`",
            f'add one, such as model = "{SONNET}"',
        ),
        (
            table.version and len(set(table.harness)) > 1,
            "gives one `version` to several harnesses",
            "give each harness a [[config]] of its own",
        ),
        (
            table.prices_per_mtok and len({*table.model, *table.extra_models}) > 1,
            "gives one price to several models",
            'give each its own in a table such as [prices_per_mtok."openai/own"], and remove `prices_per_mtok`',
        ),
        (len(providers) > 1, "has `extra_models` of another provider than its model's", "keep them to one provider"),
    )
    for is_wrong, cause, fix in faults:
        if is_wrong:
            raise UsageError(f"the config {config_spec.name} {cause}.", f"{fix}, under its [[config]] in ownbench.toml")
