"""Follows npm, pnpm, Yarn and Bun into the scripts of a package.json."""

import json
import posixpath
import shlex
from fnmatch import fnmatchcase

from ownbench.tasks.recipes.ci.documents import Table, table, text
from ownbench.tasks.recipes.ci.options import Options, parse_options
from ownbench.tasks.recipes.ci.shell import run_script
from ownbench.tasks.recipes.ci.trace import Shell, Words, quoted
from ownbench.tasks.recipes.ci.values import is_within

MAX_PACKAGES = 12
_FOLDER = "--prefix -C --dir --cwd"
_FILTER = "--filter -F --workspace --scope --projects"
_INSTALLS = {"ci", "i", "install", "add", "config", "set", "cache", "link", "rebuild", "update", "env", "store", "ls"}


def follow_package_manager(words: Words, shell: Shell) -> bool:
    program = posixpath.basename(words[0])
    valued = f"{_FOLDER} {_FILTER} --loglevel" + (" -w" if program == "npm" else "")
    options = parse_options(words[1:], valued, anywhere=program == "npm")
    shell = shell.child(cwd=shell.path(options.last(_FOLDER, ".")))
    filters = options.all(_FILTER + (" -w" if program == "npm" else ""))
    filters = filters or (["*"] if options.has("-r --recursive --workspaces -ws") else [])
    match options.operands:
        case ["exec" | "x" | "dlx", *command]:
            shell.run(parse_options(command, "-p --package").operands)
            return True
        case ["workspace", name, *command]:
            return _run_in_packages([name], command, shell)
        case ["workspaces", *command]:
            return _run_in_packages(["*"], [it for it in command if it != "foreach" and it[:1] != "-"], shell)
        case ["test", *_] if program == "bun":
            return False
        case [name, *_] if name not in _INSTALLS:
            command = options.operands
            if filters:
                return _run_in_packages(filters, command, shell)
            return _run_script(command, shell) or (program != "npm" and _run_program(command, shell))
    return True


def follow_monorepo_runner(words: Words, shell: Shell) -> bool:
    """Follows Turborepo, Lerna and Nx, which run one script in many packages."""
    options = parse_options(words[1:], f"{_FILTER} -t --target --targets --concurrency", anywhere=True)
    names = options.all("-t --target --targets") or [word for word in options.operands if word != "run"]
    return any([_run_in_packages(options.all(_FILTER) or ["*"], [name], shell) for name in names])  # noqa: C419


def follow_run_all(words: Words, shell: Shell) -> bool:
    """Follows npm-run-all, whose operands are patterns for the names of scripts."""
    scripts = table(_package(shell).get("scripts"))
    for pattern in parse_options(words[1:], anywhere=True).operands:
        shell.spend(len(scripts))
        for name in (name for name in scripts if fnmatchcase(name, pattern)):
            shell.run(["npm", "run", name])
    return True


def _without_run(command: Words) -> Options:
    return parse_options(command[1:] if command and command[0] in ("run", "run-script") else command)


def _run_program(command: Words, shell: Shell) -> bool:
    shell.run(_without_run(command).operands)
    return True


def _run_script(command: Words, shell: Shell) -> bool:
    name, *arguments = _without_run(command).operands or [""]
    name = "test" if name == "t" else name
    scripts = table(_package(shell).get("scripts"))
    if name not in scripts:
        return False
    shell = shell.called(name)
    given = shlex.join(arguments[1:] if arguments[:1] == ["--"] else arguments)
    for script in (text(scripts.get(f"pre{name}")), f"{text(scripts[name])} {given}", text(scripts.get(f"post{name}"))):
        run_script(script, shell.child())
    return True


def _run_in_packages(filters: Words, command: Words, shell: Shell) -> bool:
    files = shell.trace.files
    shell.spend(len(files.folders) // 100)
    folders = [it for it in files.folders if f"{it}/package.json" in files.entries and "/node_modules" not in it]
    folders = [it for it in folders if is_within(it, shell.cwd) and it != shell.cwd]
    folders = sorted(folders, key=lambda it: (it != files.project, it.count("/"), it))[:MAX_PACKAGES]
    files.read_together(f"{folder}/package.json" for folder in folders)
    if filters == ["*"]:
        shell = shell.doubting("the order of the workspace's packages is not known", tuple(command))
    has_run = False
    for folder in folders:
        inner = shell.child(cwd=folder)
        names = (text(_package(inner).get("name")), posixpath.relpath(folder, shell.cwd), posixpath.basename(folder))
        if any(fnmatchcase(name, wanted.strip("./")) for name in names for wanted in filters):
            has_run |= _run_script(command, inner)
    return has_run


def _package(shell: Shell) -> Table:
    try:
        return table(json.loads(shell.read("package.json") or "{}"))
    except ValueError:
        shell.trace.skip(quoted(shell.path("package.json")), "it is not valid JSON", may_hide_tests=True)
        return {}
