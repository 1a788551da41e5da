"""Recognises the commands that start a test runner, and which project they test."""

import posixpath
import re
from dataclasses import dataclass

from ownbench.schemas.ci import Runner, RunnerCommand
from ownbench.tasks.recipes.ci.options import parse_options, program_of
from ownbench.tasks.recipes.ci.trace import Command, Shell, Words
from ownbench.tasks.recipes.ci.values import ROOT, UNKNOWN, is_known, is_within
from ownbench.tasks.recipes.ci.variables import holds_credentials

_LANGUAGES = {Runner.GO: "go", Runner.CARGO: "rust", Runner.JAVASCRIPT: "javascript", Runner.OTHER: "other"}
# A folder with one of these is a project of its own. Node's and Rust's are usually members of a workspace.
_MANIFESTS = {"python": ("pyproject.toml", "setup.py"), "go": ("go.mod",)}
# Each pattern matches the start of a command, up to the runner's own arguments.
_STARTS = {
    Runner.PYTEST: r"py\.?test(-3)?|hatch test",
    Runner.DJANGO: r"(manage\.py|django(-admin(\.py)?)?) test",
    Runner.UNITTEST: r"unittest|nose(tests|2)|green|stestr run|setup\.py test",
    Runner.GO: r"(go|richgo) test|gotest|ginkgo",
    Runner.CARGO: r"cargo (test|t|nextest run|tarpaulin|(hack|insta) test|llvm-cov(?! (report|clean|show-env))"
    r"( test| nextest)?)",
    Runner.JAVASCRIPT: r"(jest|vitest|_?mocha|ava|tape?|jasmine|uvu|borp|lab)(\.[cm]?js)?|karma start"
    r"|(react-scripts|craco|ng|bun|ace) test|vue-cli-service test:unit",
    Runner.OTHER: r"(mvnw?|gradlew?|sbt)(?=.* (test|verify|check|build|package)\b)|rspec|phpunit|pest|ctest|prove"
    r"|(rake|rails|mix|dotnet|swift|dart|flutter|stack|cabal|lein|artisan|composer|meson|bazel|deno) (test|spec)",
}
_RUNS_NOTHING = {"--version", "--help", "--collect-only", "--co", "--no-run", "--listTests"}
_TAKES_VALUE = re.compile(
    r"-[kmnpcoWrjFt]|--?(cov(-\w+)?|settings|ds|features|tags|run|skip|target|parallel|package|exclude|tag|timeout"
    r"|exclude-tag|ignore(-glob)?|deselect|junit-?xml|config|rootdir|shard|splits|group|cover(profile|pkg|mode)|count"
    r"|require|reporter|project|output-path|profile|pythonpath)"
)


@dataclass(frozen=True)
class RunnerCall:
    """A command that starts a test runner."""

    runner: Runner
    arguments: Words
    shell: Shell
    folder: str
    """The folder whose tests run if no argument names any."""

    @property
    def language(self) -> str:
        return _LANGUAGES.get(self.runner, "python")

    def distance(self) -> int | None:
        """Returns 0 if the call tests the project, 1 if it tests a folder around it, and otherwise None."""
        pairs = zip(["", *self.arguments], self.arguments, strict=False)
        named = (self._place(word) for before, word in pairs if not _TAKES_VALUE.fullmatch(before))
        targets = [path for path in named if path] or [self.folder]
        project = self.shell.trace.files.project
        if any(is_within(target, project) and not self._is_in_other_project(target) for target in targets):
            return 0
        return 1 if any(is_within(project, target) and is_within(target) for target in targets) else None

    def command(self) -> RunnerCommand:
        """Returns the call with its paths relative to the project's folder, and without unresolved words."""
        project = self.shell.trace.files.project
        kept: list[str] = []
        for word in self.arguments:
            if is_known(word) and not holds_credentials(word, ()):
                path = re.split(r"::|/\.\.\.", word)[0]
                if self.shell.cwd != project and (place := self._place(word)) and (place != path or "/" in word):
                    word = self._relative(place) + word.removeprefix(path)
                option, has_root, rest = word.partition(ROOT)
                kept.append(str(option + posixpath.relpath(ROOT + rest, project) if has_root else word))
            elif kept and _TAKES_VALUE.fullmatch(kept[-1]):
                kept.pop()
        return RunnerCommand(self.runner, tuple(kept))

    def _relative(self, place: str) -> str:
        path = posixpath.relpath(place, self.shell.trace.files.project)
        return f"./{path}" if self.runner is Runner.GO and not path.startswith(".") else path

    def _place(self, word: str) -> str | None:
        path = self.shell.path(re.split(r"::|/\.\.\.|/[^/*]*\*", word)[0])
        is_filter = self.runner in (Runner.CARGO, Runner.OTHER) or word in ("run", "")
        return path if self.shell.trace.files.exists(path) and not is_filter else None

    def _is_in_other_project(self, path: str) -> bool:
        files, names = self.shell.trace.files, _MANIFESTS.get(self.language, ())

        def is_project(folder: str) -> bool:
            return any(f"{folder}/{name}" in files.entries for name in names)

        while path != files.project and not is_project(path):
            path = posixpath.dirname(path)
        return path != files.project and is_project(files.project)


def tool_words(words: Words) -> list[str]:
    """Returns a command with its tool first, so that `python -m flask run` and `bin/flask run` read alike."""
    if list(words[:3]) == ["python", "-m", "manage"]:
        words = ["manage.py", *words[3:]]
    elif words[0] in ("python", "php") and words[1:]:
        words = words[2:] if words[1] == "-m" else words[1:]
    return [program_of(words), *(word for word in words[1:] if not re.fullmatch(r"\+\S+", word))]


def starts_a_runner(words: Words) -> bool:
    """Says whether a command, whose program is its first word, has a test runner run tests."""
    line = " ".join(tool_words(words)[:12])
    return _RUNS_NOTHING.isdisjoint(words) and any(re.match(rf"({start})(?!\S)", line) for start in _STARTS.values())


def runner_call(command: Command) -> RunnerCall | None:
    shell, words = command.shell, _as_plain_runner(command)
    line = " ".join(words[:12])
    found = ((runner, match) for runner, start in _STARTS.items() if (match := re.match(rf"({start})(?!\S)", line)))
    runner, match = next(found, (None, None))
    if runner is None or match is None or _RUNS_NOTHING.intersection(words):
        return None
    arguments = words[len(match[0].split()) :]
    if runner is Runner.PYTEST:
        arguments = [*shell.env.get("PYTEST_ADDOPTS", "").split(), *arguments]
    folder = shell.cwd
    if words[0] == "manage.py":
        script = next((word for word in command.words if word.endswith("manage.py")), "manage.py")
        folder = posixpath.dirname(shell.path(script))
    elif manifest := parse_options(arguments, "--manifest-path", anywhere=True).last("--manifest-path"):
        folder = posixpath.dirname(shell.path(manifest))
    return RunnerCall(runner, arguments, shell, folder)


def _as_plain_runner(command: Command) -> list[str]:
    """Rewrites the other ways to start a runner as the plain one."""
    words = tool_words(command.words)
    match words:
        case ["gotestsum", *rest]:
            return ["go", "test", *(rest[rest.index("--") + 1 :] if "--" in rest else [])]
        case ["node" | "tsx", *rest]:
            if "--test" in rest:
                return ["jest", *(word for word in rest if word != "--test")]
            script = parse_options(rest, "-r --require --import --loader").operands or [UNKNOWN]
            is_test_file = re.fullmatch(r"(\./)?tests?(/index|/run)?(\.[cm]?[jt]s)?", script[0])
            return ["jest"] if is_test_file else tool_words(script) if "node_modules" in script[0] else words
        case ["nox", *rest] if re.search(r"test|^$", parse_options(rest, "-s -e --session").last("-s -e --session")):
            return _runner_in(command.shell.read("noxfile.py") or "") or words
        case [name, *_] if re.fullmatch(r"run_?tests?\.py", name):
            path = next(word for word in command.words if word.endswith(name))
            return _runner_in(command.shell.read(path) or "") or ["unittest"]
    return words


def _runner_in(script: str) -> list[str]:
    return ["pytest"] if "pytest" in script else ["unittest"] if re.search(r"unittest|django", script) else []
