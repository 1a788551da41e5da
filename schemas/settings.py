"""The contents of `ownbench.toml`."""

import difflib
import re
import tomllib
from collections import Counter
from pathlib import Path, PurePosixPath
from typing import Annotated, Literal

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, ValidationError
from pydantic_core import ErrorDetails

from ownbench.schemas.errors import UsageError

MAX_SETTINGS_BYTES = 1_000_000
SAMPLE_SOURCE = "sample"
REPO_NAME = r"[A-Za-z0-9][A-Za-z0-9._-]{0,59}"
_EXAMPLES = {"source": '"/path/to/clone"', "model": '"anthropic/claude-sonnet-4-5"'}


def _shaped_like(pattern: str, expectation: str) -> AfterValidator:
    def check(value: str) -> str:
        if not re.fullmatch(pattern, value):
            raise ValueError(f"{value!r} is not {expectation}")
        return value

    return AfterValidator(check)


def _folder_in_repository(value: str) -> str:
    path = PurePosixPath(value.replace("\\", "/"))
    if path.is_absolute() or ".." in path.parts:
        raise ValueError(f"{value!r} is not a folder inside the repository")
    return str(path)


def _names_its_report(command: str) -> str:
    if "{report}" not in command:
        raise ValueError("it must write a JUnit report to {report}, as in `pytest --junitxml={report} {files}`")
    return command


def refuse_credentials(source: str) -> str:
    if re.match(r"https?://[^/]*@|\w+://[^/]*:[^/]*@", source, re.IGNORECASE):
        raise ValueError("the URL holds credentials; give them to git's credential helper instead")
    return source


def _goes_into_tasks(text: str) -> str:
    # A password for a service of the sandbox's own is no secret, and a variable is none yet.
    if re.search(r"(https?://[^\s/@$:]+|://[^\s/@:]*:[^\s/@$]+)@(?!localhost\b|127\.0\.0\.1\b|\[::1\])", text):
        raise ValueError("a URL in it holds credentials, and tasks would; give them to the installer's own settings")
    return text


def _endpoint(url: str) -> str:
    # This message and the next do not repeat the value, which may be a key in the wrong place.
    if not re.fullmatch(r"https?://[^\s/@?#]+(/[^\s?#]*)?", url):
        raise ValueError("it must be an http or https URL with no credentials and no query")
    return url


def _names_a_variable(name: str) -> str:
    if not re.fullmatch(r"[A-Z_][A-Z0-9_]*", name):
        raise ValueError("it must be the name, in capitals, of the variable that holds the key, and not the key")
    return name


_one_or_many = BeforeValidator(lambda value: [value] if isinstance(value, str) else value)
_any_case = BeforeValidator(lambda value: value.lower() if isinstance(value, str) else value)

RepoName = Annotated[str, _shaped_like(REPO_NAME, "a name of letters, digits and .-_")]
ImageName = Annotated[str, _shaped_like(r"[A-Za-z0-9][A-Za-z0-9._/:@-]*", "an image name")]
PackageName = Annotated[str, _shaped_like(r"[a-z0-9][A-Za-z0-9.+:=~-]*", "one Debian package name")]
VariableName = Annotated[str, _shaped_like(r"[A-Za-z_][A-Za-z0-9_]*", "an environment variable's name")]
ModelName = Annotated[str, _shaped_like(r"[a-z0-9_-]+/\S+", "provider/model, as in anthropic/claude-sonnet-4-5")]
TaskText = Annotated[str, AfterValidator(_goes_into_tasks)]
Texts = Annotated[tuple[TaskText, ...], _one_or_many]
Usd = Annotated[float, Field(ge=0, le=1e9, strict=True)]


class _Table(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", coerce_numbers_to_str=True)


class ProjectSettings(_Table):
    """Overrides for one folder of a repository. What is left out is detected."""

    path: Annotated[str, AfterValidator(_folder_in_repository)] = "."
    language: Annotated[Literal["python", "javascript", "go", "rust", "other"], _any_case] | None = None
    image: ImageName | None = None
    packages: Annotated[tuple[PackageName, ...], _one_or_many] = ()
    setup: Texts | None = None
    services: Texts = ()
    env: dict[VariableName, TaskText] = {}
    test: Annotated[TaskText, AfterValidator(_names_its_report)] | None = None
    test_paths: Texts = ()
    agent_seconds: int = Field(default=1800, ge=1, le=86_400, strict=True)
    test_seconds: int = Field(default=600, ge=1, le=86_400, strict=True)
    memory_mb: int = Field(default=4096, ge=64, le=1_048_576, strict=True)


def _each_folder_once(projects: tuple[ProjectSettings, ...]) -> tuple[ProjectSettings, ...]:
    for folder, count in Counter(project.path for project in projects).items():
        if count > 1:
            raise ValueError(f"{count} tables have the path {folder!r}; put their keys in one")
    return projects


class RepoSettings(_Table):
    source: Annotated[str, Field(min_length=1), AfterValidator(refuse_credentials)]
    project: Annotated[
        tuple[ProjectSettings, ...],
        BeforeValidator(lambda value: [value] if isinstance(value, dict) else value),
        AfterValidator(_each_folder_once),
    ] = ()
    """With none listed, they are detected at each commit."""
    detect_projects: bool = False
    """Whether others are detected beside those listed."""


class PriceSettings(_Table):
    """For a million tokens."""

    input_usd: Usd
    output_usd: Usd
    cached_input_usd: Usd | None = None


class ModelSettings(_Table):
    model: ModelName
    endpoint: Annotated[str, AfterValidator(_endpoint)] | None = None
    key_variable: Annotated[str, AfterValidator(_names_a_variable)] | None = None
    prices_per_mtok: PriceSettings | None = None


class BudgetSettings(_Table):
    run_usd: Usd | None = None
    month_usd: Usd | None = None

    @property
    def is_set(self) -> bool:
        return self.run_usd is not None or self.month_usd is not None


class Settings(_Table):
    format_version: Literal[1] = 1
    repo: dict[RepoName, RepoSettings] = {}
    author: ModelSettings | None = None
    reviewer: ModelSettings | None = None
    budget: BudgetSettings = BudgetSettings()

    @property
    def writes_tests(self) -> bool:
        """Whether a pull request with no tests can become a task."""
        return self.author is not None

    @property
    def measured_repos(self) -> tuple[str, ...]:
        """The repositories to build and run. The sample steps aside once there is a real one."""
        return tuple(name for name, repo in self.repo.items() if repo.source != SAMPLE_SOURCE) or tuple(self.repo)


def read_settings(path: Path) -> Settings:
    if not path.exists():
        return Settings()
    if path.stat().st_size > MAX_SETTINGS_BYTES:
        raise UsageError(f"{path} is over 1 MB.", "keep only settings in it")
    try:
        return Settings.model_validate(tomllib.loads(path.read_text(encoding="utf-8-sig")))
    except UnicodeDecodeError as error:
        raise UsageError(f"{path} is not UTF-8 text.", "save it as UTF-8") from error
    except RecursionError as error:
        raise UsageError(f"{path} nests values too deeply.", "keep only settings in it") from error
    except tomllib.TOMLDecodeError as error:
        raise UsageError(
            f"{path} is not valid TOML: {error}.", 'correct that line; text goes in straight "quotes"'
        ) from error
    except ValidationError as error:
        # A mistyped key also shows as a missing one; the typo is the cause.
        problem = min(error.errors(), key=lambda problem: problem["type"] != "extra_forbidden")
        raise _explain(path, problem) from None


def _kind_of(table: list[str]) -> type[_Table]:
    match table:
        case ["repo", _]:
            return RepoSettings
        case ["repo", *_]:
            return ProjectSettings
        case ["author" | "reviewer"]:
            return ModelSettings
        case ["author" | "reviewer", _]:
            return PriceSettings
        case ["budget"]:
            return BudgetSettings
    return Settings


def _explain(path: Path, problem: ErrorDetails) -> UsageError:
    *table, key = (str(part) for part in problem["loc"] if not isinstance(part, int) and part != "[key]")
    place = f" under [{'.'.join(table)}]" if table else ""
    if problem["type"] == "extra_forbidden":
        known = list(_kind_of(table).model_fields)
        if close := difflib.get_close_matches(key.lower(), known, n=1):
            fix = f"did you mean `{close[0]}`?"
        elif key in ProjectSettings.model_fields and table[:1] in ([], ["repo"]):
            fix = f"move it under [[repo.{table[1] if table else 'NAME'}.project]]"
        else:
            fix = f"remove it; the keys there are {', '.join(known)}"
        return UsageError(f"{path} has an unknown key `{key}`{place}.", fix)
    if problem["type"] == "missing":
        return UsageError(f"{path} has no `{key}`{place}.", f"add a line such as {key} = {_EXAMPLES.get(key, 3)}")
    message = problem["msg"].removeprefix("Value error, ").replace("valid tuple", "list")
    return UsageError(f"{path} has a wrong `{key}`{place}: {message}.", f"correct `{key}` in that file")
