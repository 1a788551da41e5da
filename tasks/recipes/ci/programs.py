"""Follows one command through wrappers, scripts and task runners, down to commands that cannot be followed."""

import posixpath
import re
from collections.abc import Callable
from dataclasses import replace
from functools import partial

from ownbench.tasks.recipes.ci.docker import follow_compose, follow_docker
from ownbench.tasks.recipes.ci.interpolation import read_env_file
from ownbench.tasks.recipes.ci.just import follow_just
from ownbench.tasks.recipes.ci.make import follow_make
from ownbench.tasks.recipes.ci.node_tasks import follow_monorepo_runner, follow_package_manager, follow_run_all
from ownbench.tasks.recipes.ci.options import parse_options, program_of
from ownbench.tasks.recipes.ci.python_tasks import follow_script, follow_tox
from ownbench.tasks.recipes.ci.services import machine_service
from ownbench.tasks.recipes.ci.shell import MAX_CALL_DEPTH, run_script
from ownbench.tasks.recipes.ci.taskfile import follow_taskfile
from ownbench.tasks.recipes.ci.trace import Command, Package, Shell, Words, quoted
from ownbench.tasks.recipes.ci.values import ASSIGNMENT, UNKNOWN, is_known

type Follower = Callable[[Words, Shell], bool]
"""Follows a command, and returns False if it cannot."""

_UV_OPTIONS = (
    "--with --with-requirements --with-editable -p --python --group --only-group --no-group --extra --package --from"
    " --directory --project --env-file --resolution --index --index-url --prerelease --exclude-newer --spec"
)
_COVERAGE_OPTIONS = "--source --omit --include --rcfile --data-file --context --concurrency --debug"
# Each of these runs the rest of its arguments as a command. The value names its options that take a value.
_WRAPPERS = {
    "exec": "", "time": "-f -o", "nohup": "", "nice": "-n", "stdbuf": "-o -e -i", "dbus-run-session": "", "tini": "",
    "dumb-init": "", "xvfb-run": "-s --server-args -n --server-num -e -f", "npx": "-p --package", "bunx": "",
    "pnpx": "", "uvx": _UV_OPTIONS, "c8": "-r --reporter -x --exclude -n --include -o --lines",
    "nyc": "-r --reporter -x --exclude -n --include --report-dir -i --require -e --extension --lines",
}  # fmt: skip


def follow(words: Words, shell: Shell) -> None:
    """Adds to the job's trace whatever a command would do."""
    if not words:
        return
    shell.spend(len(words) * (1 + len(shell.mounts) // 10))
    first = words[0].lstrip(UNKNOWN) or UNKNOWN  # as in `${PREFIX}pytest`
    words = [first, *words[1:]]
    words = [word if (mapped := shell.mapped(word)) == word else mapped for word in words]
    call = (shell.cwd, *words)
    if call in shell.stack or len(shell.stack) > MAX_CALL_DEPTH:
        shell.trace.skip(quoted(words[0]), "it calls itself")
        return
    inner = shell.child(stack=(*shell.stack, call))
    program = re.sub(r"^(python|pypy)[\d.]*$", "python", program_of(words))
    if not (_follow_file(words, inner) or _FOLLOWERS.get(program, _is_opaque)(words, inner)):
        shell.trace.events.append(Command(words, inner))


def _is_opaque(words: Words, shell: Shell) -> bool:
    return False


def _follow_file(words: Words, shell: Shell) -> bool:
    """Follows a script of the repository that is run by its path."""
    if "/" not in words[0] or (script := shell.read(words[0])) is None:
        return False
    shebang = script.partition("\n")[0][:200] if script.startswith("#!") else ""
    if "python" in shebang or words[0].endswith(".py"):
        shell.run(["python", *words])
    elif "node" in shebang:
        shell.run(["node", *words])
    else:
        return bool(re.search(r"\b(ba|da|z|a)?sh\b", shebang or "sh")) and _run_file(words, shell)
    return True


def _run_file(words: Words, shell: Shell) -> bool:
    if (script := shell.read(words[0])) is None:
        return False
    run_script(script, _new_shell(shell.called(posixpath.basename(words[0])), words))
    return True


def _new_shell(shell: Shell, arguments: Words) -> Shell:
    kept = {name: value for name, value in shell.variables.items() if re.match(r"CI|GIT|RUNNER_|HOME$|PATH$", name)}
    return shell.child(variables=kept, functions={}, arguments=arguments, exports_all=False)


def _shell(words: Words, shell: Shell) -> bool:
    options = parse_options(words[1:], "-o -c")
    if options.has("-c"):
        run_script(options.last("-c"), _new_shell(shell, options.operands or words[:1]))
    elif not options.operands and shell.stdin and is_known(shell.stdin):
        run_script(shell.stdin, _new_shell(shell.child(stdin=None), words[:1]))
    else:
        return bool(options.operands) and _run_file(options.operands, shell)
    return True


def _wrapper(valued: str, words: Words, shell: Shell) -> bool:
    command = parse_options(words[1:], valued).operands
    shell.run([re.sub(r"(?<=\w)(@|==).*", "", command[0]), *command[1:]] if command else [])
    return True


def _env(words: Words, shell: Shell) -> bool:
    options = parse_options(words[1:], "-u --unset -C --chdir")
    command = list(options.operands)
    shell.cwd = shell.path(options.last("-C --chdir", "."))
    for name in options.all("-u --unset"):
        shell.env.pop(name, None)
    while command and (match := ASSIGNMENT.fullmatch(command[0])):
        shell.env[match[1]] = match[2]
        del command[0]
    shell.run(command)
    return True


def _sudo(words: Words, shell: Shell) -> bool:
    command = parse_options(words[1:], "-u --user -g --group").operands
    return _env(["env", *command], shell.child(as_root=True))


def _su(words: Words, shell: Shell) -> bool:
    script = parse_options(words[1:], "-c --command -s", anywhere=True).last("-c --command")
    run_script(script, shell.child(as_root=True))
    return bool(script)


def _timeout(words: Words, shell: Shell) -> bool:
    shell.run(parse_options(words[1:], "-s --signal -k --kill-after").operands[1:])
    return True


def _dotenv(words: Words, shell: Shell) -> bool:
    options = parse_options(words[1:], "-e -f --file -c")
    for path in options.all("-e -f --file") or [".env"]:
        shell.env = read_env_file(shell.read(path) or "", shell.env) | shell.env
    command = options.operands
    shell.run(parse_options(command[1:]).operands if command[:1] == ["run"] else command)
    return True


def _python(words: Words, shell: Shell) -> bool:
    at = next((at for at, word in enumerate(words) if re.fullmatch(r"-[A-Za-z]*m", word)), 0)
    if at and not parse_options(words[1:at], "-W -X -c").operands:
        command = ["-m", *words[at + 1 :]]
        if command[1:] and command[1] in ("coverage", "tox", "nox", "uv", "poetry", "pdm", "pipenv", "hatch"):
            shell.run(command[1:])
            return True
    else:
        options = parse_options(words[1:], "-W -X -c")
        command = ["-c", options.last("-c")] if options.has("-c") else options.operands
        if not command and options.has("-V --version"):
            return True
    shell.trace.events.append(Command(["python", *command], shell))
    return True


def _coverage(words: Words, shell: Shell) -> bool:
    if words[1:2] == ["run"]:
        options = parse_options(words[2:], f"{_COVERAGE_OPTIONS} -m --module")
        at = next((at for at, word in enumerate(words) if word in ("-m", "--module")), 0)
        is_module = at and not parse_options(words[2:at], _COVERAGE_OPTIONS).operands
        shell.run(["python", "-m", *words[at + 1 :]] if is_module else ["python", *options.operands])
    return True


def _project_tool(words: Words, shell: Shell) -> bool:
    """Follows `uv run`, `poetry run` and the like."""
    tool = program_of(words)
    outer = parse_options(words[1:], f"{_UV_OPTIONS} -C -P -e --env")
    action, *rest = outer.operands[outer.operands[:1] == ["tool"] :] or [""]
    if action != "run":
        return tool == "pdm" and follow_script(tool, outer.operands, shell)
    options = parse_options(rest, f"{_UV_OPTIONS} -n --name")
    shell.cwd = shell.path(options.last("--directory", outer.last("--directory -C", ".")))
    for path in options.all("--env-file") or ([".env"] if tool == "pipenv" else []):
        shell.env = read_env_file(shell.read(path) or "", shell.env) | shell.env
    command = [word for word in options.operands if not word.startswith("+")]
    if options.has("-m --module") or (command and command[0].endswith(".py")):
        shell.run(["python", *(["-m"] if options.has("-m --module") else []), *command])
    elif not (tool in ("pdm", "hatch") and follow_script(tool, command, shell)):
        shell.run(command)
    return True


def _apt(words: Words, shell: Shell) -> bool:
    action, *names = parse_options(words[1:], "-o -t", anywhere=True).operands or [""]
    for name in names if action == "install" else ():
        # Installing a server starts it.
        shell.trace.events.append(machine_service(name) or Package(name.partition("=")[0]))
    return True


def _dpkg(words: Words, shell: Shell) -> bool:
    """Takes Debian's own build of each package that a job downloads and installs."""
    files = [posixpath.basename(word) for word in words if word.endswith(".deb") and {"-i", "--install"} & set(words)]
    shell.trace.events += [Package(re.split(r"_|-v?\d|\.deb$", name)[0]) for name in files]
    return bool(files)


def _start_service(words: Words, shell: Shell) -> bool:
    operands = [program_of(words), *parse_options(words[1:], anywhere=True).operands]
    services = [service for name in operands if (service := machine_service(name))]
    if {"start", "restart"} & set(operands) or "--now" in words:
        shell.trace.events += services
    return bool(services)


def _start_server(name: str, words: Words, shell: Shell) -> bool:
    port = parse_options(words[1:], "--port", anywhere=True).last("--port")
    if (service := machine_service(name)) and not {"--version", "stop"} & set(words):
        ports = {int(port): own for own in service.ports.values() if re.fullmatch(r"\d{1,4}", port)}
        shell.trace.events.append(replace(service, ports=ports or service.ports))
    return True


def _copy(words: Words, shell: Shell) -> bool:
    """Remembers a copied settings file, which a later command may read. The command itself is still recorded."""
    match parse_options(words[1:], anywhere=True).operands:
        case [source, target] if "env" in source + target and (text := shell.read(source)) is not None:
            is_folder = shell.path(target) in shell.trace.files.folders
            shell.trace.written[shell.path(f"{target}/{posixpath.basename(source)}" if is_folder else target)] = text
    return False


def _named(names: str, follower: Follower) -> dict[str, Follower]:
    return dict.fromkeys(names.split(), follower)


_FOLLOWERS: dict[str, Follower] = {
    **{name: partial(_wrapper, valued) for name, valued in _WRAPPERS.items()},
    **_named("bash sh dash zsh ash", _shell),
    **_named("env cross-env", _env),
    **_named("uv poetry pdm pipenv hatch rye pipx pixi conda micromamba", _project_tool),
    **_named("npm pnpm yarn bun", follow_package_manager),
    **_named("turbo lerna nx", follow_monorepo_runner),
    **_named("npm-run-all npm-run-all2 run-s run-p", follow_run_all),
    **_named("make gmake", follow_make),
    **_named("docker podman", follow_docker),
    **_named("docker-compose podman-compose", follow_compose),
    **_named("apt apt-get apt-fast", _apt),
    **_named("systemctl service postgresql mysql.server", _start_service),
    **_named("cp mv ln", _copy),
    **_named("dotenv env-cmd", _dotenv),
    "mysql": lambda words, shell: words[0].startswith("/etc/init.d/") and _start_service(words, shell),
    "redis-server": partial(_start_server, "redis"),
    "pg_ctlcluster": partial(_start_server, "postgresql"),
    "bundle": lambda words, shell: words[1:2] == ["exec"] and _wrapper("", words[1:], shell),
    "coverage": _coverage,
    "dpkg": _dpkg,
    "just": follow_just,
    "poe": lambda words, shell: follow_script("poe", words[1:], shell),
    "python": _python,
    "su": _su,
    "sudo": _sudo,
    "task": lambda words, shell: follow_script("task", words[1:], shell) or follow_taskfile(words, shell),
    "timeout": _timeout,
    "tox": follow_tox,
}
