"""Follows `docker` and `docker compose`: the servers that they start, and the commands that they run in containers."""

import posixpath
import re
from collections.abc import Iterable

from ownbench.schemas.ci import ServiceKind
from ownbench.tasks.recipes.ci.compose import Container, default_files, normalised, read_compose, with_dependencies
from ownbench.tasks.recipes.ci.documents import Table, table, texts
from ownbench.tasks.recipes.ci.options import Options, parse_options
from ownbench.tasks.recipes.ci.services import image_name, is_for_tests
from ownbench.tasks.recipes.ci.trace import Shell, Words, quoted
from ownbench.tasks.recipes.ci.values import ASSIGNMENT, is_within

RUN_OPTIONS = (
    "-e --env --env-file -p --publish -v --volume --name -w --workdir -u --user --entrypoint --network --net -h"
    " --hostname --network-alias --link -l --label --platform --mount --tmpfs --restart --shm-size --ulimit -m --memory"
    " --cpus --add-host --cap-add --security-opt --pull --index --health-cmd --health-interval --health-timeout"
    " --health-retries --health-start-period --log-driver --device --gpus"
)
_COMPOSE_OPTIONS = "-f --file -p --project-name --env-file --profile --project-directory --ansi --progress --log-level"
_UP_OPTIONS = "--exit-code-from --scale -t --timeout --wait-timeout --pull --attach --no-attach"
_INIT_FOLDER = "/docker-entrypoint-initdb.d"
_HARMLESS = {"down", "build", "pull", "ps", "logs", "stop", "rm", "kill", "config", "version", "network", "images"}


def follow_docker(words: Words, shell: Shell) -> bool:
    match [word for at, word in enumerate(words[1:]) if at or word not in ("container", "buildx")]:
        case ["compose", *_]:
            return follow_compose(words[1:], shell)
        case ["run", *arguments]:
            return _run_image(parse_options(arguments, RUN_OPTIONS), shell)
        case ["exec", *arguments]:
            options = parse_options(arguments, RUN_OPTIONS)
            name, *command = options.operands or [""]
            # Compose names a container after the project, the service and a number.
            names = [name, *re.split(r"[-_]", name)[-2:-1]]
            started = next(filter(None, map(shell.trace.containers.get, names)), None)
            return started is not None and _execute(started, command, options, shell)
        case ["build", *arguments]:
            return _remember_build(arguments, shell)
        case [action, *_]:
            return action in _HARMLESS
    return False


def follow_compose(words: Words, shell: Shell) -> bool:
    outer = parse_options(words[1:], _COMPOSE_OPTIONS)
    action, *arguments = outer.operands or ["version"]
    paths = [shell.path(path) for path in outer.all("-f --file")] or default_files(shell)
    if action not in ("up", "start", "run", "exec") or not paths:
        return action in _HARMLESS
    containers = read_compose(paths, shell, [shell.path(path) for path in outer.all("--env-file")])
    if action in ("up", "start"):
        profiles = {*outer.all("--profile"), *shell.env.get("COMPOSE_PROFILES", "").split(",")}
        _up(containers, parse_options(arguments, _UP_OPTIONS, anywhere=True), profiles, shell)
        return True
    options = parse_options(arguments, RUN_OPTIONS)
    name, *command = options.operands or [""]
    if name not in containers:
        return False
    if action == "exec":
        return _execute(containers[name].shell(shell), command, options, shell)
    if not options.has("--no-deps"):
        start_all(with_dependencies(containers[name].needs, containers), containers.values(), shell)
    if containers[name].service and not command:
        start_all([containers[name]], (), shell)
    else:
        _run_container(containers[name], command, options, shell)
    return True


def start_all(chosen: Iterable[Container], everything: Iterable[Container], shell: Shell) -> None:
    """Records the servers among the chosen containers, and follows the commands with which the others start."""
    conditions = [pair for it in everything for pair in table(it.settings.get("depends_on")).items()]
    one_shot = {name for name, it in conditions if table(it).get("condition") == "service_completed_successfully"}
    for container in chosen:
        if container.name in shell.trace.containers:
            continue
        inner = container.shell(shell)
        for name in (container.name, *texts(container.settings.get("container_name"))):
            shell.trace.containers[name] = inner
        if container.service and container.name not in one_shot:
            shell.trace.events.append(container.service)
            _initialise(container, inner)
        elif is_within(inner.cwd):
            caller = shell.child(in_background=container.name not in one_shot)
            _run_container(container, [], Options([], []), caller)


def _up(containers: dict[str, Container], options: Options, profiles: set[str], shell: Shell) -> None:
    names = options.operands or [
        name for name, it in containers.items() if profiles.intersection(texts(it.settings.get("profiles")) or profiles)
    ]
    for name in (name for name in names if name not in containers):
        shell.trace.skip(f"the service {quoted(name)}", "no Compose file defines it")
    chosen = [it for it in with_dependencies(names, containers) if it.name in names or not options.has("--no-deps")]
    unlikely = [it for it in chosen if it.service and not is_for_tests(it.service) and it.name not in options.operands]
    for container in unlikely:
        shell.trace.skip(f"the service {quoted(container.name)}", "tests are unlikely to talk to it")
    left_out = {container.name for container in unlikely}
    start_all([it for it in chosen if it.name not in left_out], containers.values(), shell)


def _initialise(container: Container, inner: Shell) -> None:
    """Follows the scripts that a database's image runs when it first starts."""
    kind = container.service.kind if container.service else None
    mounted = [outside for inside, outside in inner.mounts if is_within(inside, _INIT_FOLDER)]
    if not mounted or kind not in (ServiceKind.POSTGRESQL, ServiceKind.MYSQL):
        return
    env, entries = inner.env, inner.trace.files.entries
    inner.spend(len(entries) // 100)
    user = env.setdefault("POSTGRES_USER", "postgres")
    client = ["psql", "-U", user, "-d", env.setdefault("POSTGRES_DB", user)]
    if kind is ServiceKind.MYSQL:
        client = ["mysql", *filter(None, [env.get("MYSQL_DATABASE") or env.get("MARIADB_DATABASE")])]
    for path in sorted(path for path in entries if path in mounted or posixpath.dirname(path) in mounted):
        process = inner.child(cwd=inner.trace.files.project)
        if path.endswith(".sql"):
            process.child(stdin_file=path).run(client)
        elif path.endswith(".sh"):
            process.run(["sh", path])


def _run_image(options: Options, shell: Shell) -> bool:
    image, *command = options.operands or [""]
    name = options.last("--name", image_name(image))
    settings: Table = {
        "image": image,
        "command": command,
        "ports": options.all("-p --publish"),
        "environment": options.all("-e --env"),
        "env_file": options.all("--env-file"),
        "volumes": options.all("-v --volume"),
        "hostname": options.all("--network-alias -h --hostname"),
    }
    if built := shell.trace.written.get(f"image:{image_name(image)}"):
        settings["build"] = dict(zip(("context", "dockerfile", "target"), built.split("\n"), strict=False))
    container = Container(name, normalised(settings, shell.cwd, shell.env), shell)
    is_detached = any(flag == "--detach" or re.fullmatch(r"-[it]*d[it]*", flag) for flag, _ in options.pairs)
    if is_detached or shell.in_background:
        start_all([container], (), shell.child(in_background=False))
    elif is_within(container.shell(shell, options.last("-w --workdir")).cwd):
        _run_container(container, command, options, shell)
    else:
        return False
    return True


def _remember_build(arguments: Words, shell: Shell) -> bool:
    valued = "-t --tag -f --file --target --build-arg --cache-from --cache-to --platform --label --secret --network"
    options = parse_options(arguments, valued, anywhere=True)
    context = shell.path([".", *options.operands][-1])
    dockerfile = shell.path(options.last("-f --file", f"{context}/Dockerfile"))
    for tag in options.all("-t --tag"):
        shell.trace.written[f"image:{image_name(tag)}"] = "\n".join([context, dockerfile, options.last("--target")])
    return not options.has("--push")


def _run_container(container: Container, command: Words, options: Options, shell: Shell) -> None:
    inner = container.shell(shell)
    entrypoint = options.all("--entrypoint") or container.entrypoint
    command = command or container.command
    # An entrypoint is followed only if it is known to go on to the command.
    script = inner.read(entrypoint[-1]) if entrypoint and command else None
    is_opaque = bool(entrypoint and command) and ("$@" not in script if script else entrypoint[0].startswith("/"))
    _execute(inner, [*([] if is_opaque else entrypoint), *command], options, shell)


def _execute(container: Shell, command: Words, options: Options, shell: Shell) -> bool:
    given = [word if "=" in word else f"{word}={shell.env.get(word, '')}" for word in options.all("-e --env")]
    env = container.env | {match[1]: match[2] for word in given if (match := ASSIGNMENT.fullmatch(word))}
    cwd = container.path(options.last("-w --workdir", "."))
    shell.child(env=env, variables={}, cwd=cwd, mounts=container.mounts, in_container=True, as_root=False).run(command)
    return True
