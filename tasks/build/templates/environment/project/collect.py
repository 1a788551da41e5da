"""Writes the agent's final work to agent.patch, and lists in left-out.txt what the patch does not include.

Root only opens and moves those two files. Everything that the agent could have touched is read as the agent's user.
"""

from __future__ import annotations

import contextlib
import os
import pwd
import re
import shutil
import subprocess
import tempfile
from collections import Counter
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import IO, NamedTuple

ROOT = Path(os.environ.get("OWNBENCH_ROOT") or "/")
REPO, PRIVATE, ARTIFACTS = ROOT / "repo", ROOT / "opt/ownbench", ROOT / "logs/artifacts"
BASE = PRIVATE / "base.git"
MAX_PATCH_BYTES = 20_000_000
MAX_PATCH_LINES = 500_000
MAX_NEW_FILES = 10_000
MAX_CHANGED_FILE_BYTES = 200_000_000
MAX_PLACES = 30
MAX_NAMED = 200
# ownbench looks for "over the limit" at the start of a reason.
TOO_LARGE = f"over the limit of {MAX_PATCH_BYTES // 10**6} MB or {MAX_PATCH_LINES:,} lines for a patch"
TOO_MANY = f"over the limit of {MAX_NEW_FILES:,} new files for a patch"
NESTED = "a nested git repository"
FOLDERS_NAMED = dict.fromkeys(("node_modules", "site-packages"), "installed packages")
FOLDERS_HOLDING = {
    "pyvenv.cfg": "a virtual environment",
    "conda-meta": "a virtual environment",
    "CACHEDIR.TAG": "a cache",
}
OUTPUT = re.compile(
    r"(^|/)(_?build|dist|target|out|htmlcov|coverage|\.[^/]*|[^/]*_cache_*)/|\.(so|o|a|dylib|pyc|class|log|test|prof)$"
)
NOT_CODE = re.compile(
    r"(^|/)(\.|(docs?|tests?|testdata|__tests__)/|(test_[^/]*|conftest\.py|go\.sum|[^/]*-lock\.\w+)$)"
    r"|[._](test|spec)\.\w+$|\.(md|rst|adoc|lock)$|^(README|CHANGE|NEWS|HISTORY|NOTES|TODO)[A-Z]*(\.txt)?$"
)
STRAY = re.compile(
    r"\.(txt|log|out|patch|diff|orig|rej|bak|tmp)$|(^|/)(repro|scratch)[^/]*$"
    r"|^(notes?|scratch|te?mp|debug|try|check|verify|test)(?![a-z])",
    re.IGNORECASE,
)
TOOLING = re.compile(r"(setup|noxfile|manage)\.py|.*\.config\.\w+|.*\.(toml|cfg|ini|json|ya?ml|sh|txt)|[^.]*")
DELETED = "000000"


class Work(NamedTuple):
    """The changes found in one place: a checkout, a branch or a stash."""

    place: str
    changes: dict[str, str]
    """Each changed path's mode and object id."""
    left_out: dict[str, str]
    changed_at: tuple[int, float]


def output_of(command: list[str], stdin: Iterable[str], env: dict[str, str], ok: tuple[int, ...] = (0,)) -> list[str]:
    """Runs a git command and splits its output into items. Each item of input and output ends with NUL."""
    given = b"".join(os.fsencode(item) + b"\0" for item in stdin)
    done = subprocess.run(command, input=given, stdout=subprocess.PIPE, env=dict(os.environ, **env), check=False)
    if done.returncode not in ok:
        raise subprocess.CalledProcessError(done.returncode, command)
    return [os.fsdecode(item) for item in done.stdout.split(b"\0") if item]


def ask(git_dir: Path, *arguments: str) -> list[str]:
    """Runs git in one of the agent's repositories. Returns nothing if the agent broke or removed it."""
    try:
        return output_of(["git", "-c", "core.fsmonitor=", f"--git-dir={git_dir}", *arguments], (), {})
    except subprocess.CalledProcessError:
        return []


def pairs(items: list[str]) -> list[tuple[str, str]]:
    return [(items[n], items[n + 1]) for n in range(0, len(items), 2)]


def lines_of(path: Path) -> list[str]:
    return os.fsdecode(path.read_bytes()).split("\n")[:-1] if os.access(path, os.R_OK) and path.is_file() else []


def time_of(path: Path) -> float:
    """Returns when a file was last written or, if it was removed, when its folder last changed."""
    return next(place.lstat().st_mtime for place in (path, *path.parents) if os.path.lexists(place))


def folders_of(path: str) -> list[str]:
    """Returns the folders that hold a path, outermost first, each ending in a slash."""
    return [path[: match.end()] for match in re.finditer("/", path)]


def suffix_of(path: str) -> str:
    return os.path.splitext(path)[1]  # noqa: PTH122  (much faster than Path)


class Base:
    """A private repository with the tree as it was set up, and none of the agent's settings or hooks."""

    def __init__(self, scratch: Path, home: Path) -> None:
        self.scratch, self.git_dir = scratch, scratch / "git"
        shutil.copytree(BASE, self.git_dir, ignore=shutil.ignore_patterns("objects", "exclude", "logs"))
        (self.git_dir / "objects/info").mkdir(parents=True)
        self.borrow_objects(BASE)
        self.first_commit = self.git("rev-list", "--max-parents=0", "HEAD")[0].strip()
        self.files = set(self.git("ls-files", "-z"))
        self.folders = {folder for path in self.files for folder in folders_of(path)}
        top = (path for path in self.files if "/" not in path and not NOT_CODE.search(path))
        self.top_suffixes = {suffix_of(path) for path in top if not TOOLING.fullmatch(path)}
        self.code_suffixes = {suffix_of(path) for path in self.files if self.is_code(path)}
        self.given_by_config = lines_of(PRIVATE / "git_remote/paths")
        self.litter = [path for path in (BASE / "info/exclude", PRIVATE / "made-by-services") if path.is_file()]
        listing = home / ".untracked-at-start"
        self.untracked = set(os.fsdecode(listing.read_bytes()).split("\0")) if listing.is_file() else None
        self.set_up_at = (BASE / "index").stat().st_mtime

    def borrow_objects(self, git_dir: Path) -> None:
        with (self.git_dir / "objects/info/alternates").open("a") as alternates:
            print(git_dir / "objects", file=alternates)

    def command(self, tree: Path | None = None) -> list[str]:
        return ["git", "-C", str(tree or self.scratch), f"--git-dir={self.git_dir}", "--work-tree=."]

    def git(self, *arguments: str, tree: Path | None = None, stdin: Iterable[str] = ()) -> list[str]:
        return output_of([*self.command(tree), *arguments], stdin, {})

    def changes(self, *command: str) -> dict[str, str]:
        rows = self.git(command[0], "-r", "-z", "--raw", "--no-renames", *command[1:])
        found = {path: " ".join(row.split()[1:4:2]) for row, path in pairs(rows)}
        return {path: entry for path, entry in found.items() if not self.is_given(path)}

    def ignored(self, paths: list[str], tree: Path, rules: Path | None = None) -> set[str]:
        """Returns the paths that are matched by a tree's .gitignore files, or by a given file of rules."""
        command = [*self.command(tree), "-c", f"core.excludesFile={rules or os.devnull}", "check-ignore", "--no-index"]
        # The prefix keeps a name that starts with a colon from being read as a pattern.
        given = [f"./{path}" for path in paths]
        return {path[2:] for path in output_of([*command, "-z", "--stdin"], given, {}, (0, 1))} if paths else set()

    def ignored_at_start(self, paths: list[str]) -> set[str]:
        tree = self.scratch / "rules"
        if not tree.exists():
            tree.mkdir()
            rules = (path for path in self.files if path.rpartition("/")[2] == ".gitignore")
            command = [*self.command(tree), "checkout-index", "-z", "--stdin"]
            output_of(command, rules, {"GIT_INDEX_FILE": str(BASE / "index")})
        return self.ignored(paths, tree)

    def is_given(self, path: str) -> bool:
        return any(f"{path}/".startswith(f"{given}/") for given in self.given_by_config)

    def made_by_agent(self, paths: Iterable[str]) -> list[str]:
        """Filters out the untracked files that the set-up made, since the verifier has its own copies."""
        paths = [path for path in paths if not self.is_given(path)]
        there = self.untracked
        if there is None:  # nothing was listed before the agent started, as under Harbor's own runner
            old = [path for path in paths if os.path.lexists(REPO / path) and time_of(REPO / path) <= self.set_up_at]
            there = self.ignored_at_start(old) if old else set()
        return [path for path in paths if path in self.files or path not in there]

    def is_source(self, path: str) -> bool:
        """Returns whether a path is code, with a suffix that the repository's code already uses."""
        return suffix_of(path) in self.code_suffixes and self.is_code(path)

    def is_code(self, path: str) -> bool:
        if NOT_CODE.search(path):
            return False
        return path in self.files or (not STRAY.search(path) and ("/" in path or suffix_of(path) in self.top_suffixes))


def environments_among(base: Base, new: Iterable[str]) -> dict[str, str]:
    """Returns the new files that are inside a virtual environment or a cache, each with the reason."""
    paths, folders = list(new), {}
    for path in paths:
        parts = path.split("/")
        for depth, part in enumerate(parts):
            if part in FOLDERS_HOLDING and depth:
                folders["/".join(parts[:depth]) + "/"] = FOLDERS_HOLDING[part]
            if part in FOLDERS_NAMED:
                folders["/".join(parts[: depth + 1]) + "/"] = FOLDERS_NAMED[part]
    folders = {folder: reason for folder, reason in folders.items() if folder not in base.folders}
    return {path: folders[folder] for path in paths for folder in reversed(folders_of(path)) if folder in folders}


def ignored_among(base: Base, new: list[str], tree: Path, git_dir: Path) -> dict[str, str]:
    """Returns the new files that git ignores, except those that still look like the agent's work."""
    ignored = base.ignored(new, tree)
    if ignored:
        ignored -= set(ask(git_dir, "ls-files", "-z"))
    if not ignored:
        return {}
    homes = {path: next((f for f in reversed(folders_of(path)) if f in base.folders), "") for path in ignored}
    at_start = base.ignored_at_start([*ignored, *(f"{home}any-name" for home in set(homes.values()))])
    kinds = {(folder, suffix_of(path)) for path in base.files for folder in folders_of(path)}

    def is_work(path: str) -> bool:
        home = homes[path]
        is_like_its_neighbours = f"{home}any-name" in at_start and (home, suffix_of(path)) in kinds
        return (path not in at_start or is_like_its_neighbours) and not OUTPUT.search(path[len(home) :])

    return {path: "git ignores it" for path in ignored if not is_work(path)}


def excess_among(base: Base, sizes: dict[str, int]) -> dict[str, str]:
    """Returns the files that do not fit in the patch. Code gets room first, crowded folders and large files last."""
    excess = {path: TOO_LARGE for path in sizes if path in base.files and sizes[path] > MAX_CHANGED_FILE_BYTES}
    new = [path for path in sizes if path not in base.files]
    crowds = Counter(path.rpartition("/")[0] for path in new)

    def order(path: str) -> tuple[bool, int, int, str]:
        return not base.is_source(path), crowds[path.rpartition("/")[0]] // 1000, sizes[path], path

    room, places = MAX_PATCH_BYTES, MAX_NEW_FILES
    for path in sorted(new, key=order):
        if sizes[path] > room or not places:
            excess[path] = TOO_LARGE if places else TOO_MANY
        else:
            room, places = room - sizes[path], places - 1
    return excess


def work_in_checkout(base: Base, place: str, tree: Path, git_dir: Path) -> Work:
    start = "HEAD" if tree == REPO else base.first_commit
    if tree != REPO:
        base.git("read-tree", start)
    rows = base.git("diff-files", "-z", "--name-status", "--ignore-submodules", tree=tree)
    statuses = {path: status for status, path in pairs(rows) if not base.is_given(path)}
    removed = {path for path, status in statuses.items() if status == "D" or not is_storable(tree / path)}
    others = base.git("ls-files", "-z", "--others", *(f"--exclude-from={rules}" for rules in base.litter), tree=tree)
    new = base.made_by_agent(others)

    left_out = environments_among(base, new)
    left_out.update({path: NESTED for path in new if path.endswith("/")})
    left_out.update(ignored_among(base, [path for path in new if path not in left_out], tree, git_dir))
    written = [path for path in (*statuses, *new) if path not in removed and path not in left_out]
    unreadable = (path for path in written if not is_readable(tree / path))
    left_out.update(dict.fromkeys(unreadable, "it cannot be read"))
    left_out.update(excess_among(base, {p: (tree / p).lstat().st_size for p in written if p not in left_out}))

    if removed:
        base.git("update-index", "--force-remove", "-z", "--stdin", tree=tree, stdin=removed)
    taken = (path for path in written if path not in left_out)
    base.git("update-index", "--add", "--replace", "-z", "--stdin", tree=tree, stdin=taken)
    changes = base.changes("diff-index", "--cached", start)
    latest = max((time_of(tree / path) for path in changes), default=0.0)
    return Work(place, changes, left_out, (int(latest), latest))


def is_readable(path: Path) -> bool:
    return os.path.lexists(path) and (path.is_symlink() or os.access(path, os.R_OK))


def is_storable(path: Path) -> bool:
    return path.is_symlink() or path.is_file()


def work_in_commit(base: Base, place: str, commit: str, changed_at: tuple[int, float]) -> Work:
    changes = base.changes("diff-tree", base.first_commit, commit)
    trees = [commit]
    # A stash keeps untracked files in a third parent.
    if place.startswith("the stash") and ask(base.git_dir, "rev-parse", "--quiet", "--verify", f"{commit}^3"):
        trees.append(f"{commit}^3")
        untracked = base.changes("diff-tree", base.first_commit, trees[1])
        changes.update({path: entry for path, entry in untracked.items() if not entry.startswith(DELETED)})
    new = [path for path in changes if path not in base.files]
    (base.scratch / "empty").mkdir(exist_ok=True)
    litter = set().union(*(base.ignored(new, base.scratch / "empty", rules) for rules in base.litter))
    new = base.made_by_agent(path for path in new if path not in litter)
    changes = {path: changes[path] for path in (*new, *base.files.intersection(changes))}

    left_out = environments_among(base, new)
    left_out.update({f"{path}/": NESTED for path, entry in changes.items() if entry.startswith("160000")})
    rows = (row.split("\t", 1) for tree in trees for row in base.git("ls-tree", "-r", "-l", "-z", tree))
    sizes = {path: facts.split()[3] for facts, path in rows if path in changes and path not in left_out}
    left_out.update(excess_among(base, {path: int(size) for path, size in sizes.items() if size.isdigit()}))
    changes = {path: entry for path, entry in changes.items() if path not in left_out and f"{path}/" not in left_out}
    return Work(place, changes, left_out, changed_at)


def worktrees() -> dict[Path, Path]:
    """Returns the repository's other checkouts, each with its own git folder."""
    pointers = sorted(REPO.glob(".git/worktrees/*/gitdir"))[:MAX_PLACES]
    found = {(file.parent / line).parent.resolve(): file.parent for file in pointers for line in lines_of(file)[:1]}
    return {tree: git_dir for tree, git_dir in found.items() if (tree / ".git").is_file()}


def saved_commits(origin: Path) -> Iterator[tuple[str, str, tuple[int, float]]]:
    """Yields the name, commit id and time of each branch, stash and commit left on a detached HEAD."""
    own = REPO / ".git"
    for git_dir, kind in ((own, "the branch"), (origin, "the pushed branch")):
        fields = "--format=%00%(objectname) %(committerdate:unix) %(refname)"
        for row in ask(git_dir, "for-each-ref", fields, "refs/heads") if git_dir.is_dir() else ():
            commit, seconds, ref = row.split()
            # A commit's date has whole seconds, so the time of the ref's file breaks ties.
            yield f"{kind} {ref[len('refs/heads/') :]}", commit, (int(seconds), time_of(git_dir / ref))
    for age, entry in enumerate(reversed(lines_of(own / "logs/refs/stash"))):
        if stash := re.match(r"\w+ (\w+) .*?> (\d+)", entry):
            yield f"the stash {age}", stash[1], (int(stash[2]), 0 if age else time_of(own / "refs/stash"))
    made = set()
    for entry in lines_of(own / "logs/HEAD"):
        if commit_made := re.match(r"\w+ (\w+) [^\t]*\tcommit", entry):
            made.add(commit_made[1])
        left = re.match(r"(\w+) .*?> (\d+) \S+\tcheckout: moving from \1 ", entry)
        if left and left[1] in made:
            yield f"the detached commit {left[1][:7]}", left[1], (int(left[2]), 0)


def other_work(base: Base, origin: Path, checkouts: dict[Path, Path]) -> Iterator[Work]:
    """Yields the work outside the main tree, except commits that a checkout or a later commit builds on."""
    for tree, git_dir in checkouts.items():
        name = tree.relative_to(REPO) if REPO in tree.parents else tree
        with contextlib.suppress(subprocess.CalledProcessError, OSError):
            yield work_in_checkout(base, f"the worktree {name}", tree, git_dir)
    saved: dict[str, tuple[str, tuple[int, float]]] = {}
    for place, commit, changed_at in saved_commits(origin):
        if commit != base.first_commit:
            saved.setdefault(commit, (place, changed_at))
    if not saved:
        return
    for git_dir in filter(Path.is_dir, (REPO / ".git", origin)):
        base.borrow_objects(git_dir)
    newest = sorted(saved, key=lambda commit: saved[commit][1])[-MAX_PLACES:]
    heads = [ask(git_dir, "rev-parse", "--verify", "HEAD") for git_dir in (REPO / ".git", *checkouts.values())]
    tips = [*(head[0].strip() for head in heads if head), *(f"{commit}^@" for commit in newest)]
    built_on = "".join(ask(base.git_dir, "rev-list", "--ignore-missing", *tips)).split()
    for commit in (commit for commit in newest if commit not in built_on):
        with contextlib.suppress(subprocess.CalledProcessError):
            yield work_in_commit(base, saved[commit][0], commit, saved[commit][1])


def final_work(base: Base, home: Path) -> Work:
    """Chooses the place that holds the agent's final work, and adds what differs elsewhere to its `left_out`."""
    checkouts = worktrees()
    main = work_in_checkout(base, "the working tree", REPO, REPO / ".git")
    for tree in (tree for tree in checkouts if REPO in tree.parents):
        main.left_out.pop(f"{tree.relative_to(REPO)}/", None)
    places = [main, *other_work(base, home / "origin.git", checkouts)]
    if len(places) == 1:
        return main
    # Switching branches can undo what the set-up changed, and that is not work.
    set_up = base.changes("diff-tree", base.first_commit, "HEAD")

    def rank(work: Work) -> tuple[bool, bool, bool, bool, tuple[int, float]]:
        paths = work.changes.keys() - set_up.keys()
        has_code = any(map(base.is_code, paths))
        return has_code, has_code or bool(paths & base.files), bool(paths), work is main, work.changed_at

    final = max(places, key=rank)
    for work in (work for work in places if work is not final):
        reason = f"changed in {work.place}, which was passed over for {final.place}"
        passed = (path for path, entry in work.changes.items() if final.changes.get(path) != entry)
        for path, why in {**work.left_out, **{path: reason for path in passed if path not in set_up}}.items():
            final.left_out.setdefault(path, why)
    return final


def write_patch(base: Base, work: Work, patch: IO[bytes]) -> None:
    """Writes as many of the changes as fit in the patch, taking code first and large changes last."""
    base.git("read-tree", "HEAD")
    entries = sorted(f"{entry}\t{path}" for path, entry in work.changes.items())  # removals first
    base.git("update-index", "-z", "--index-info", stdin=entries)
    diff = ("diff-index", "--cached", "--no-renames", "HEAD")
    with tempfile.TemporaryFile() as whole:
        subprocess.run([*base.command(), *diff, "--patch", "--binary", "--full-index"], stdout=whole, check=True)
        whole.seek(0)
        sizes: Counter[bytes] = Counter()
        lines: Counter[bytes] = Counter()
        header = b""
        for line in whole:
            header = line if line.startswith(b"diff --git ") else header
            sizes[header] += len(line)
            lines[header] += 1
        paths = base.git(*diff, "--name-only", "-z")
        headers = {paths[number]: header for number, header in enumerate(sizes)}
        room, lines_left, excess = MAX_PATCH_BYTES, MAX_PATCH_LINES, set()
        for path in sorted(paths, key=lambda path: (not base.is_source(path), sizes[headers[path]])):
            header = headers[path]
            if sizes[header] <= room and lines[header] <= lines_left:
                room, lines_left = room - sizes[header], lines_left - lines[header]
            else:
                excess.add(path)
        whole.seek(0)
        for path, header in headers.items():
            if path in excess:
                whole.seek(sizes[header], os.SEEK_CUR)
            else:
                patch.write(whole.read(sizes[header]))
    for path in excess:
        work.left_out[path] = TOO_LARGE
        work.changes.pop(path, None)


def write_left_out(base: Base, work: Work, listing: IO[bytes]) -> None:
    """Writes a line for each left-out path or whole new folder: those over a limit first, then work passed over."""
    in_use = base.folders.union(*map(folders_of, work.changes))
    named = {
        (next((folder for folder in folders_of(path) if folder not in in_use), path), reason)
        for path, reason in work.left_out.items()
    }
    rows = sorted(named, key=lambda row: (not row[1].startswith("over"), not row[1].startswith("changed"), row))
    if len(rows) > MAX_NAMED:
        rows[MAX_NAMED - 1 :] = [("...", f"{len(rows) - MAX_NAMED + 1} more paths are not listed")]
    for row in rows:
        line = "\t".join(re.sub(r"[\x00-\x1f\x7f]", "?", cell) for cell in row)
        listing.write(f"{line}\n".encode(errors="replace"))


def collect(patch: IO[bytes], listing: IO[bytes]) -> None:
    home, owner = Path.home(), REPO.stat().st_uid
    if os.geteuid() == 0 != owner:
        user = pwd.getpwuid(owner)
        os.setgroups([])
        os.setgid(user.pw_gid)
        os.setuid(owner)
        home = Path(user.pw_dir)
    with tempfile.TemporaryDirectory() as scratch:
        os.environ.update(HOME=scratch, XDG_CONFIG_HOME=scratch, GIT_CONFIG_NOSYSTEM="1")
        base = Base(Path(scratch), home)
        work = final_work(base, home)
        write_patch(base, work, patch)
        write_left_out(base, work, listing)
    patch.flush()
    listing.flush()


def main() -> None:
    ARTIFACTS.mkdir(parents=True, exist_ok=True)
    subprocess.run(["find", str(ARTIFACTS), "-mindepth", "1", "-delete"], check=True)
    # Written where the agent cannot reach, and moved only when whole.
    with (PRIVATE / "agent.patch").open("wb") as patch, (PRIVATE / "left-out.txt").open("wb") as listing:
        if (child := os.fork()) == 0:
            collect(patch, listing)
            os._exit(0)
    if os.waitpid(child, 0)[1]:
        raise SystemExit("The agent's work could not be collected.")
    for name in ("left-out.txt", "agent.patch"):
        if name == "agent.patch" or (PRIVATE / name).stat().st_size:
            subprocess.run(["mv", "-f", str(PRIVATE / name), str(ARTIFACTS)], check=True)


if __name__ == "__main__":
    main()
