import os

import pytest

from ownbench.tasks.sandbox.local.layers import SNIFF_BYTES, Layer


@pytest.fixture
def built(tmp_path):
    for folder in ("opt", "repo"):
        (tmp_path / "built" / folder).mkdir(parents=True)
    return tmp_path / "built"


def saved(built):
    layer = Layer(built.parent / "layers/one")
    layer.save(built, built.parent / "scratch")
    return layer


def cloned(layer, root):
    layer.clone(root)
    return root


def test_a_clone_has_its_own_path_in_text_files_and_links_but_not_in_binary_files(built, tmp_path):
    padding = "#" * SNIFF_BYTES
    (built / "opt/script").write_text(f"{padding}{built}/opt/python")
    (built / "opt/script").chmod(0o755)
    (built / "opt/binary").write_bytes(b"\0" + bytes(built))
    (built / "opt/link").symlink_to(built / "repo")
    root = cloned(saved(built), tmp_path / "clone")
    assert (root / "opt/script").read_text() == f"{padding}{root}/opt/python"
    assert os.access(root / "opt/script", os.X_OK)
    assert (root / "opt/link").readlink() == root / "repo"
    assert (root / "opt/binary").read_bytes() == b"\0" + bytes(built)


def test_making_and_editing_one_clone_does_not_affect_the_next(built, tmp_path):
    (built / "opt/paths").write_text(str(built))
    (built / "repo/code.py").write_text("original")
    layer = saved(built)
    (cloned(layer, tmp_path / "first") / "repo/code.py").write_text("edited")
    second = cloned(layer, tmp_path / "second")
    assert [(second / name).read_text() for name in ("opt/paths", "repo/code.py")] == [str(second), "original"]


def test_installed_packages_are_linked_and_not_copied(built, tmp_path):
    (built / "opt/package.py").write_text("code")
    layer = saved(built)
    assert (cloned(layer, tmp_path / "clone") / "opt/package.py").samefile(layer.path / "root/opt/package.py")


def test_a_layer_is_usable_only_where_it_was_saved(built, tmp_path):
    layer = saved(built)
    assert layer.is_usable
    moved = Layer(layer.path.rename(tmp_path / "moved"))
    assert (layer.is_usable, moved.is_usable) == (False, False)


@pytest.mark.parametrize("metadata", ["", '{"saved_as": "/cut', "{}"])
def test_a_layer_with_damaged_metadata_is_not_usable(built, metadata):
    layer = saved(built)
    (layer.path / "layer.json").write_text(metadata)
    assert not layer.is_usable


@pytest.mark.parametrize("change", ["removed", "upgraded"])
def test_a_layer_is_not_usable_once_the_python_that_it_links_to_changes(built, tmp_path, change):
    for name in ("python3.12", "python3.13"):
        (tmp_path / name).touch(0o755)
    (python := tmp_path / "python").symlink_to("python3.12")
    (built / "opt/python").symlink_to(python)
    layer = saved(built)
    assert layer.is_usable
    if change == "removed":
        (tmp_path / "python3.12").unlink()
    else:
        python.unlink()
        python.symlink_to("python3.13")
    assert not layer.is_usable


def test_a_broken_link_in_the_repository_is_kept_and_leaves_the_layer_usable(built, tmp_path):
    (built / "repo/link").symlink_to(tmp_path / "absent")
    layer = saved(built)
    assert layer.is_usable
    assert (cloned(layer, tmp_path / "clone") / "repo/link").readlink() == tmp_path / "absent"
