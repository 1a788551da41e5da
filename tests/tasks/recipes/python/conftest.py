from types import SimpleNamespace

import pytest

from ownbench.tasks.recipes.python.manifests import Manifests


@pytest.fixture
def manifests():
    """Makes `Manifests` from a dict of file texts, with a stand-in for the snapshot so that git is not needed."""

    def make(files):
        return Manifests(
            SimpleNamespace(files=files, text=lambda path: files.get(path, ""), folder=".", prefix="", commit="0" * 40)
        )

    return make
