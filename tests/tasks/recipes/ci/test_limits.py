import json

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from support.repos import workflow

GOOD = workflow(test={"steps": [{"run": "pytest"}]})
OTHER = ".github/workflows/other.yml"
ALIASES = "a0: &a0 [x, x]\n" + "".join(f"a{n}: &a{n} [*a{n - 1}, *a{n - 1}]\n" for n in range(1, 60))


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        ("jobs: [", "it is not valid YAML at line"),
        ("- a list", "it is not a YAML mapping"),
        ("on: push", "it has no jobs"),
        ("jobs: {a: *absent}", "alias that is not defined"),
        ("jobs: {a: text}", "it has no steps"),
        (ALIASES, "it is too large or too deeply nested"),
        ("jobs: " + "[" * 500 + "]" * 500, "it is too large or too deeply nested"),
        ("#" * 300_000, "it is too large"),
        (b"\xff\xfe\x00j\x00o", "it is not valid YAML"),
    ],
    ids=range(9),
)
def test_a_malformed_workflow_is_skipped_and_the_others_are_read(read, text, reason):
    found = read(GOOD | {OTHER: text})
    assert len(found.jobs) == 1
    assert any(OTHER in sentence and reason in sentence for sentence in found.skipped), found.skipped


def test_a_malformed_compose_file_is_skipped_and_the_tests_are_still_found(job_of):
    job = job_of("docker compose up -d", "pytest", files={"compose.yml": "services: {db: ["})
    assert job.services == ()
    assert job.skipped[0].startswith("Skipped `compose.yml`, because it is not valid YAML")


def test_a_test_command_that_cannot_be_resolved_is_named(read):
    found = read(workflow(test={"steps": [{"run": "${{ vars.COMMAND }}"}]}))
    assert found.jobs == ()
    assert found.skipped == (
        "In .github/workflows/test.yml, job test: Skipped a command, because it cannot be resolved.",
    )


@pytest.mark.parametrize(
    ("script", "files"),
    [
        ("f() { f; f; }; f", {}),
        ("bash loop.sh", {"loop.sh": "bash loop.sh a$1; bash loop.sh b$1"}),
        ("A=xx\n" + "A=$A$A\n" * 100 + "echo $A", {}),
        ("make", {"Makefile": "A = $(A)$(A)\nall: all\n\techo $(A)\n"}),
    ],
)
def test_a_script_that_never_ends_does_not_keep_the_other_jobs_from_being_read(read, script, files):
    jobs = workflow(endless={"steps": [{"run": script}]}, test={"steps": [{"run": "pytest"}]})
    assert [job.source for job in read(jobs | files).jobs] == [".github/workflows/test.yml, job test"]


KEYS = """steps run uses with env if services image ports options strategy matrix include exclude container defaults
working-directory script extends variables parallel rules name build volumes depends_on env_file environment command"""
WORDS = """pytest make just tox docker compose up run exec -f -e -c -d cd sudo env npm psql cp sed && || | ; > < <<
( ) { } $ ${ $( ${{ }} matrix.a ' " \\ = A=1 if then fi for in do done case esac [ ] * .. / 5432:5432 postgres test"""
TEXTS = st.lists(st.sampled_from([*WORDS.split(), "\n", "\n\t"]), max_size=12).map(" ".join)
VALUES = st.recursive(
    TEXTS, lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from(KEYS.split()), inner, max_size=4)
)
TABLES = st.dictionaries(st.sampled_from(KEYS.split()), VALUES, max_size=3)


@settings(max_examples=30, derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck))
@given(table=TABLES, script=TEXTS)
def test_no_shape_of_a_file_hides_the_job_that_is_sound(read, table, script):
    steps = [table, {"run": script}, {"run": "docker compose up; make; just; task; pytest"}]
    files = {
        OTHER: json.dumps({"jobs": {"odd": {"steps": steps, **table}}}),
        ".gitlab-ci.yml": json.dumps({"odd": {"script": [script, "pytest"], **table}}),
        "compose.yml": json.dumps({"services": {"db": {"image": "postgres", **table}}}),
        "Makefile": f"all:\n\t{script}",
        "justfile": f"all:\n  {script}",
        "Taskfile.yml": json.dumps({"vars": table, "tasks": {"default": {"cmds": [script, table], **table}}}),
    }
    assert read(GOOD | files).jobs[0].commands
