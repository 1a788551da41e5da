import io
import tarfile

import pytest

from ownbench.tasks.code.change import ParsedChange
from ownbench.tasks.code.changed_files import BaseTree, FileVersions
from ownbench.tasks.code.syntax import Source


@pytest.fixture
def parse_change(tmp_path):
    """Builds a ParsedChange without git, from the texts of the base, the reference and the hidden tests by path."""

    def parse(base=None, reference=None, tests=None):
        base, reference, tests = base or {}, reference or {}, tests or {}
        with tarfile.open(tmp_path / "tree.tar", "w") as archive:
            for path, text in base.items():
                member = tarfile.TarInfo(path)
                member.size = len(text.encode())
                archive.addfile(member, io.BytesIO(text.encode()))
        files = [
            FileVersions(
                Source(path, base.get(path, "").encode()), Source(path, text.encode()), path in reference, path in tests
            )
            for path, text in (reference | tests).items()
        ]
        return ParsedChange(BaseTree(tmp_path / "tree.tar"), files, ["."])

    return parse
