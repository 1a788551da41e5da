"""Lists the files that differ between commits, with one git process for many pairs of commits."""

import re
from collections.abc import Sequence

from git import GitCommandError

from ownbench.tasks.mine.history import Merged
from ownbench.tasks.mine.split import DiffEntry, changed_files, parse_raw_diff
from ownbench.tasks.repo.mirror import RepoMirror

FIRST_BATCH, LARGEST_BATCH = 8, 256
_ONE_DIFF = re.compile(rb"((?::[^\0]*\0[^\0]*\0)*+)\n")


class DiffReader:
    """Reads diffs ahead in batches: each merge against its base, and against the next newer merge."""

    def __init__(self, repository: RepoMirror, works: Sequence[Merged]) -> None:
        self._repository, self._size = repository, FIRST_BATCH
        commits = [work.commit.id for work in works]
        pairs = (
            pair
            for work, newer in zip(works, [None, *commits], strict=False)
            for pair in ((work.commit.id, newer), (work.base, work.commit.id))
        )
        self._pairs = list(dict.fromkeys((old, new) for old, new in pairs if old and new))
        self._unread = {pair: position for position, pair in enumerate(self._pairs)}
        self._ready: dict[tuple[str, str], bytes] = {}
        self._earlier: dict[tuple[str, str], bytes] = {}

    def between(self, old: str, new: str) -> list[DiffEntry]:
        if (old, new) in self._unread:
            self._read_from(self._unread[old, new])
        if (output := self._ready.get((old, new), self._earlier.get((old, new)))) is None:
            return changed_files(self._repository, old, new)
        return parse_raw_diff(output)

    def objects_ahead(self, suffix: str) -> list[str]:
        """Returns the old and new object ids of each file with this suffix in the latest batch of diffs."""
        files = parse_raw_diff(b"".join(self._ready.values()))
        return [side for file in files if file.path.endswith(suffix) for side in (file.old_id, file.object_id)]

    def _read_from(self, position: int) -> None:
        pairs = self._pairs[position : position + self._size]
        self._size = min(self._size * 2, LARGEST_BATCH)
        for pair in pairs:
            self._unread.pop(pair, None)
        # Git repeats a line that names no commit, so an empty one marks the end of each diff.
        lines = "".join(f"{new} {old}\n\n" for old, new in pairs).encode()
        try:
            output = self._repository.run(
                "diff-tree", "--stdin", "--no-commit-id", "-r", "-z", "--no-renames", stdin=lines
            )
        except GitCommandError:
            return  # The diffs are then read one by one, so that only the damaged commit fails.
        self._earlier, self._ready = self._ready, dict(zip(pairs, _ONE_DIFF.findall(output), strict=True))
