"""Tracks the files and projects of one commit in memory, and moves to the next commit by applying their diff."""

import posixpath
from collections import Counter
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from functools import cached_property

from ownbench.schemas.settings import ProjectSettings
from ownbench.tasks.mine.blobs import BlobCache
from ownbench.tasks.mine.diffs import DiffReader
from ownbench.tasks.recipes.languages import declares_workspace, is_manifest, language_of, projects_at
from ownbench.tasks.repo.mirror import RepoMirror
from ownbench.tasks.repo.paths import is_test, language_of_file, within
from ownbench.tasks.repo.snapshot import SUBMODULE, Snapshot

EMPTY_TREE = "4b825dc642cb6eb9a060e54bf8d69288fbee4904"


@dataclass(frozen=True)
class Detection:
    """Holds the projects that were detected at one commit."""

    repository: RepoMirror
    commit: str
    projects: list[ProjectSettings]

    @cached_property
    def rust_folders(self) -> set[str]:
        found = {it.path: language_of(Snapshot(self.repository, self.commit, it.path), it) for it in self.projects}
        return {folder for folder, language in found.items() if language and language.name == "rust"}


class TreeTracker:
    """Tracks the files and projects of the commit that is being examined.

    Detecting projects reads a whole tree, so commits with the same layout share one detection. The layout is the set of
    manifests, and the languages of the code and tests in each manifest's folder.
    """

    def __init__(
        self, repository: RepoMirror, diffs: DiffReader, listed: Sequence[ProjectSettings], *, and_others: bool
    ) -> None:
        self._repository, self._diffs, self._listed, self._and_others = repository, diffs, listed, and_others
        self._blobs = BlobCache(repository)
        self._commit = EMPTY_TREE
        self._files: dict[str, str] = {}
        """Object ids by path."""
        self._manifests: dict[str, bool] = {}
        """Whether each manifest declares a workspace, by path."""
        self._folders: set[str] = set()
        self._kinds: Counter[Hashable] = Counter()
        self._layout: Hashable = None
        self._detections: dict[Hashable, Detection] = {}

    def move_to(self, commit: str) -> None:
        added, removed = [], []
        # History is walked backwards, so the old side of each file is the one to take.
        for file in self._diffs.between(commit, self._commit):
            was_there, path = file.path in self._files, file.path
            if file.old_id.strip("0") and file.old_mode != SUBMODULE:
                self._files[path] = file.old_id
                added += [] if was_there else [path]
            elif was_there:
                del self._files[path]
                removed.append(path)
            if is_manifest(path):
                self._note_manifest(path)
        self._commit = commit
        self._count(added, removed)

    def detection(self) -> Detection:
        """Returns the projects detected at the current commit, or at another commit with the same layout."""
        if self._layout is None:
            self._layout = frozenset(self._manifests.items()), frozenset(self._kinds)
        if self._layout not in self._detections:
            self._detections[self._layout] = Detection(self._repository, self._commit, self._detect())
        return self._detections[self._layout]

    def exact_projects(self) -> list[ProjectSettings]:
        """Returns the projects of exactly this commit. Where languages share a folder, file counts can change them."""
        return shared.projects if (shared := self.detection()).commit == self._commit else self._detect()

    def text(self, path: str, object_id: str | None = None) -> str:
        """Returns the text of a file, or of the version `object_id`. It is empty if the file is absent or too large."""
        return self._blobs.text(
            object_id or self._files.get(path, ""), lambda: self._diffs.objects_ahead(posixpath.splitext(path)[1])
        )

    def _detect(self) -> list[ProjectSettings]:
        return projects_at(self._repository, self._commit, self._listed, and_others=self._and_others)

    def _note_manifest(self, path: str) -> None:
        before = self._manifests.pop(path, None)
        if path in self._files:
            self._manifests[path] = declares_workspace(path, self.text)
        if self._manifests.get(path) != before:
            self._layout = None

    def _count(self, added: list[str], removed: list[str]) -> None:
        if self._layout is None:
            folders = {*map(posixpath.dirname, self._manifests), *(project.path for project in self._listed)}
            if folders != self._folders:
                self._folders, self._kinds = folders, Counter()
                added, removed = list(self._files), []
        for kind in map(self._kind_of, added):
            if kind not in self._kinds:
                self._layout = None
            self._kinds[kind] += 1
        for kind in map(self._kind_of, removed):
            self._kinds[kind] -= 1
            if not self._kinds[kind]:
                del self._kinds[kind]
                self._layout = None

    def _kind_of(self, path: str) -> Hashable:
        folder = path.rpartition("/")[0]
        while folder and folder not in self._folders:
            folder = folder.rpartition("/")[0]
        return folder, language_of_file(path), is_test(within(folder or ".", path) or path)
