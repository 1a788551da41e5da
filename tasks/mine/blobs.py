"""Reads the text of many files from git's object store with one git process."""

import io
from collections import OrderedDict
from collections.abc import Callable, Iterable

from ownbench.tasks.repo.mirror import RepoMirror
from ownbench.tasks.repo.snapshot import MAX_TEXT_BYTES

MAX_KEPT_BYTES = 4 * MAX_TEXT_BYTES


class BlobCache:
    """Reads files from git by object id, and keeps the most recently used ones in memory."""

    def __init__(self, repository: RepoMirror) -> None:
        self._repository = repository
        self._texts: OrderedDict[str, str] = OrderedDict()
        self._kept_bytes = 0

    def text(self, object_id: str, likely_next: Callable[[], Iterable[str]]) -> str:
        """Returns a file's exact text ("" if it is absent or too large), and reads `likely_next` along with it."""
        if not object_id.strip("0"):
            return ""
        if object_id not in self._texts:
            self._read([object_id, *(other for other in likely_next() if other not in self._texts)])
        self._texts.move_to_end(object_id)
        while self._kept_bytes > MAX_KEPT_BYTES:
            self._kept_bytes -= len(self._texts.popitem(last=False)[1])
        return self._texts[object_id]

    def _read(self, object_ids: list[str]) -> None:
        wanted, room = [], MAX_TEXT_BYTES
        for line in self._cat_file("--batch-check", dict.fromkeys(object_ids)).decode().splitlines():
            object_id, kind, *size = line.split()
            if kind != "blob" or int(size[0]) > MAX_TEXT_BYTES:
                self._texts[object_id] = ""
            elif int(size[0]) <= room:
                wanted.append(object_id)
                room -= int(size[0])
        output = io.BytesIO(self._cat_file("--batch", wanted))
        for object_id in wanted:
            content = output.read(int(output.readline().split()[2]) + 1)[:-1]
            self._texts[object_id] = content.decode(errors="surrogateescape")
            self._kept_bytes += len(self._texts[object_id])

    def _cat_file(self, option: str, object_ids: Iterable[str]) -> bytes:
        return self._repository.run("cat-file", "--buffer", option, stdin="\n".join(object_ids).encode())
