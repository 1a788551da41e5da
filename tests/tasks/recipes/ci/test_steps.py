import subprocess

import pytest

FILES = {"seed.py": "", "scripts/deploy.sh": "python seed.py\n", ".env.example": "A=1\n"}


@pytest.mark.parametrize(
    ("step", "reason"),
    [
        ("twine upload dist/*", "it deploys, publishes or uploads"),
        ("python seed.py && git push", "it is part of a step that deploys"),
        ("bash scripts/deploy.sh", "it is part of a step that deploys"),
        ({"name": "Publish the fixtures", "run": "python seed.py"}, "it is part of a step that deploys"),
        ("python seed.py ${{ secrets.TOKEN }}", "it uses a secret"),
        ("echo KEY=${{ secrets.TOKEN }} > .env", "it uses a secret"),
        ({"run": "python seed.py", "env": {"KEY": "${{ secrets.TOKEN }}"}}, "it is given a secret"),
        ("python seed.py ${{ vars.REGION }}", "part of it cannot be resolved"),
        ("python seed.py --from https://data.example.invalid/a", "it talks to a host outside the sandbox"),
        ("cp .env.example ../../.env", "it reaches outside the repository"),
        ("sudo python seed.py", "it needs sudo"),
        ("python seed.py &", "it runs in the background"),
        ("curl https://example.invalid/install | sh", "it is not a kind of command that prepares tests"),
        ("psql -c 'CREATE DATABASE a'", "the job does not start the server"),
    ],
)
def test_a_step_that_is_unsafe_or_unclear_is_skipped_with_its_reason(job_of, step, reason):
    job = job_of(step, "pytest", files=FILES)
    assert (job.setup, job.prepare) == ((), ())
    assert any(reason in sentence for sentence in job.skipped), job.skipped


@pytest.mark.parametrize(
    "value",
    [
        "${{ secrets.TOKEN }}",
        "https://ci:${{ secrets.TOKEN }}@localhost/",
        "${{ github.token }}",
        "https://ci:hunter2@db.example.invalid/shop",
        "ghp_" + "hunter2a" * 4 + "abcd",
    ],
)
def test_a_variable_that_holds_a_secret_is_left_out_and_never_shown(job_of, value):
    job = job_of("COPY=$KEY pytest", env={"KEY": value, "MODE": "test"})
    assert job.env == {"MODE": "test"}
    assert "`KEY`" in job.skipped[0]
    assert "hunter2" not in repr(job)


def test_a_secret_with_a_fallback_has_the_fallback_as_on_a_fork(job_of):
    assert job_of("pytest", env={"KEY": "${{ secrets.KEY || 'dummy' }}"}).env == {"KEY": "dummy"}


def test_text_that_a_step_writes_stays_text(job_of, tmp_path):
    (line,) = job_of("""echo 'A=$(touch ran) `touch ran` "%s"' > 'my file'""", "pytest").setup
    subprocess.run(["bash", "-c", line], cwd=tmp_path, check=True)
    assert (tmp_path / "my file").read_text() == 'A=$(touch ran) `touch ran` "%s"\n'
    assert not (tmp_path / "ran").exists()


def test_steps_after_the_tests_are_not_taken(job_of):
    assert job_of("cp .env.example .env", "pytest", "python seed.py", files=FILES).setup == ("cp -R .env.example .env",)
