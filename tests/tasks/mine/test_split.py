import pytest
from hypothesis import given
from hypothesis import strategies as st

from ownbench.tasks.mine import split
from support.repos import BASE, FIX, Repo
from support.stages import mined, newest_change

LFS_POINTER = f"version https://git-lfs.github.com/spec/v1\noid sha256:{'a' * 64}\nsize 5\n"


def assert_patches_give_the_merged_tree(workspace, repo):
    change = newest_change(workspace, repo)
    repo.git("read-tree", "HEAD~")
    repo.git("apply", "--cached", stdin=change.reference)
    assert not repo.git("diff", "--cached", "--name-only", "HEAD~", "--", "tests")
    repo.git("apply", "--cached", stdin=change.hidden_tests)
    assert repo.git("write-tree") == repo.git("rev-parse", "HEAD^{tree}")
    return change


def test_awkward_files_survive_byte_for_byte(workspace, tmp_path):
    before = {"crlf.py": "a\r\nb\r\n", "old.py": "moved\n" * 9, "run.sh": "true\n", "helper.py": "h\n", "was_file": "x"}
    repo = Repo(tmp_path / "calc", BASE | before)
    (repo.path / "run.sh").chmod(0o755)
    repo.write({"was_file": None})
    after = {
        "crlf.py": "a\r\nc\r\n",
        "old.py": None,
        "new.py": "moved\n" * 9,
        "helper.py": None,
        "tests/helper.py": "h\n",
        "was_file/now_a_folder.py": "",
        "café au lait.py": "no final newline",
        "latin1.py": b"caf\xe9\n",
        "logo.png": bytes(range(256)),
        'tests/data/ü "quoted" [x].bin': b"\0\xff" * 99,
    }
    repo.commit("Everything (#1)", after)
    change = assert_patches_give_the_merged_tree(workspace, repo)
    assert change.test_paths == ('tests/data/ü "quoted" [x].bin', "tests/helper.py")


def test_any_contents_survive(workspace, repo):
    @given(source=st.binary(max_size=60), fixture=st.binary(max_size=60))
    def survive(source, fixture):
        stamp = repo.clock.isoformat().encode()
        repo.commit("Change", {"calc.py": stamp + source, "tests/fixture": stamp + fixture})
        assert_patches_give_the_merged_tree(workspace, repo)

    survive()


def test_a_moved_submodule_has_a_reason(workspace, repo):
    repo.write(FIX)
    repo.git("add", "--all")
    repo.git("update-index", "--add", "--cacheinfo", f"160000,{'1' * 40},vendor/lib")
    repo.git("commit", "--message", "Fix add (#1)")
    ((_, rejection),) = mined(workspace, repo, limit=1)
    assert rejection.reason == "changes a submodule"
    assert "vendor/lib" in rejection.detail


def test_a_changed_lfs_file_has_a_reason(workspace, repo):
    repo.commit("Fix add (#1)", FIX | {"tests/big.bin": LFS_POINTER})
    ((_, rejection),) = mined(workspace, repo, limit=1)
    assert rejection.reason == "changes a Git LFS file"
    assert "tests/big.bin" in rejection.detail


@pytest.mark.parametrize("limit", ["MAX_CHANGED_FILES", "MAX_CHANGED_BYTES"])
def test_a_change_past_a_limit_is_refused(workspace, repo, monkeypatch, limit):
    monkeypatch.setattr(split, limit, 1)
    repo.commit("Fix add (#1)", FIX)
    assert mined(workspace, repo, limit=1)[0][1].reason == "is too large"
