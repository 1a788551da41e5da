from hypothesis import given
from hypothesis import strategies as st

from ownbench.tasks.agents.baselines import part_of
from ownbench.tasks.repo.patches import new_blob_ids, select_hunks
from support.repos import FIX, Repo
from support.stages import newest_change


def awkward_reference(workspace, tmp_path):
    lines = [f"line {number}\r\n" for number in range(60)]
    repo = Repo(tmp_path / "calc", {"long.py": "".join(lines), "link.py": "x", "logo.png": b"\0a"})
    for number in (0, 25, 59):
        lines[number] = "diff --git a/b b/b\r\n@@ -1 +1 @@\r\nno newline"
    (repo.path / "link.py").unlink()
    (repo.path / "link.py").symlink_to("long.py")
    repo.commit("Change (#1)", FIX | {"long.py": "".join(lines), "logo.png": b"\0b"})
    return repo, newest_change(workspace, repo).reference


def test_any_choice_of_hunks_applies(workspace, tmp_path):
    repo, reference = awkward_reference(workspace, tmp_path)
    repo.git("checkout", "--quiet", "HEAD~")

    @given(st.lists(st.booleans(), min_size=6, max_size=6))
    def applies(choices):
        part = select_hunks(reference, iter(choices).__next__)
        assert bool(part) == any(choices)
        repo.git("apply", "--check", "--allow-empty", stdin=part)

    applies()
    assert select_hunks(reference, lambda: True) == reference


def test_the_partial_baseline_is_seeded_by_the_repeat(workspace, tmp_path):
    _, reference = awkward_reference(workspace, tmp_path)
    parts = [part_of(reference, repeat) for repeat in range(1, 6)]
    assert parts == [part_of(reference, repeat) for repeat in range(1, 6)]
    assert len(set(parts)) > 2


def test_a_patch_names_the_files_that_it_leaves(workspace, repo):
    repo.commit("Fix add (#1)", FIX)
    assert new_blob_ids(newest_change(workspace, repo).reference) == {repo.git("rev-parse", "HEAD:calc.py")}
