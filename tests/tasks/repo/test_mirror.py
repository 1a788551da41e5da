import pytest

from ownbench.schemas.errors import OwnbenchError
from ownbench.tasks.repo.mirror import RepoMirror
from support.machine import closed_port
from support.repos import FIX, Repo
from support.stages import mined


def files_and_times(path):
    return {file: file.lstat().st_mtime_ns for file in path.rglob("*")}


def test_a_path_a_bare_clone_and_a_url_give_the_same_history(workspace, repo, tmp_path):
    head = repo.commit("Fix add (#1)", FIX)
    repo.git("clone", "--quiet", "--bare", ".", tmp_path / "bare.git")
    for source in (repo.path, tmp_path / "bare.git", repo.path.as_uri()):
        assert RepoMirror.fetch(workspace, str(source)).resolve("HEAD") == head


def test_a_bare_repository_whose_head_was_never_pushed_is_read_from_main(workspace, repo, tmp_path):
    repo.git("init", "--quiet", "--bare", "--initial-branch=master", tmp_path / "bare.git")
    repo.git("push", "--quiet", tmp_path / "bare.git", "main")
    assert RepoMirror.fetch(workspace, str(tmp_path / "bare.git")).resolve("HEAD") == repo.git("rev-parse", "HEAD")


def test_fetching_again_sees_new_commits_even_after_a_kill(workspace, repo):
    copy = RepoMirror.fetch(workspace, str(repo.path))
    (copy.path / "refs/heads/main.lock").touch()
    head = repo.commit("Fix add (#1)", FIX)
    assert RepoMirror.fetch(workspace, str(repo.path)).resolve("main") == head


def test_the_source_is_never_written_to(workspace, repo):
    repo.commit("Fix add (#1)", FIX)
    before = files_and_times(repo.path)
    assert mined(workspace, repo)
    assert files_and_times(repo.path) == before


def test_a_shallow_clone_works_once_its_fix_is_followed(workspace, repo, tmp_path):
    repo.commit("Fix add (#1)", FIX)
    shallow = tmp_path / "shallow"
    repo.git("clone", "--quiet", "--depth=1", repo.path.as_uri(), shallow)
    with pytest.raises(OwnbenchError, match="shallow clone, so only 1 of its commits") as raised:
        RepoMirror.fetch(workspace, str(shallow))
    repo.git(*raised.value.fix.split()[1:])
    assert RepoMirror.fetch(workspace, str(shallow)).text("rev-list", "--count", "HEAD") == "2"


def test_a_source_that_is_not_a_repository_is_refused(workspace, repo, tmp_path):
    (tmp_path / "plain").mkdir()
    causes = {
        tmp_path / "absent": "does not exist",
        tmp_path / "plain": "is not a git repository",
        Repo(tmp_path / "empty", files={}).path: "is empty",
        f"http://127.0.0.1:{closed_port()}/calc.git": "git cannot read",
    }
    for source, cause in causes.items():
        with pytest.raises(OwnbenchError, match=cause):
            RepoMirror.fetch(workspace, str(source))


def test_a_folder_inside_a_repository_points_to_its_top(workspace, repo):
    with pytest.raises(OwnbenchError) as raised:
        RepoMirror.fetch(workspace, str(repo.path / "tests"))
    assert f"give {repo.path};" in raised.value.fix


@pytest.mark.parametrize("revision", ["nope", "--all"])
def test_an_unknown_revision_is_refused(workspace, repo, revision):
    with pytest.raises(OwnbenchError, match="has no revision"):
        RepoMirror.fetch(workspace, str(repo.path)).resolve(revision)


def test_a_partial_clone_and_a_sha_256_repository_are_refused_for_what_they_are(workspace, repo, tmp_path):
    repo.git("config", "uploadpack.allowFilter", "true")
    repo.git("clone", "--quiet", "--filter=blob:none", repo.path.as_uri(), tmp_path / "partial")
    repo.git("init", "--quiet", "--object-format=sha256", tmp_path / "sha256")
    repo.git("-C", tmp_path / "sha256", "commit", "--allow-empty", "--message", "Start")
    for name, cause in {"partial": "is a partial clone", "sha256": "SHA-256"}.items():
        with pytest.raises(OwnbenchError, match=cause):
            RepoMirror.fetch(workspace, str(tmp_path / name))
