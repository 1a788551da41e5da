import pytest

from ownbench.schemas.ci import Runner, RunnerCommand, Service
from support.repos import workflow

PATH = ".github/workflows/ci.yml"
MATRIX = """
on: [push, pull_request]
env:
  SECRET_KEY: dummy
jobs:
  test:
    runs-on: ${{ matrix.os }}
    strategy:
      matrix:
        os: [windows-latest, ubuntu-latest]
        python-version: [3.9, 3.10]
        db: [mysql, postgres, sqlite]
        exclude:
          - db: mysql
        include:
          - db: postgres
            user: runner
    steps:
      - uses: actions/checkout@v4
      - run: sudo apt-get update && sudo apt-get install -y libpq-dev python3-pip
      - if: matrix.db == 'postgres'
        run: |
          sudo systemctl start postgresql.service
          sudo -u postgres createuser -s ${{ matrix.user }}
      - run: python manage.py test
        env:
          DB: ${{ matrix.db }}
"""


def test_each_entry_of_a_matrix_that_differs_is_a_job_and_the_simplest_comes_first(read):
    simple, with_server = read({PATH: MATRIX, "manage.py": ""}).jobs
    assert simple.source == f"{PATH}, job test (db: sqlite)"
    assert (simple.env, simple.packages, simple.services) == (
        {"SECRET_KEY": "dummy", "DB": "sqlite"},
        ("libpq-dev",),
        (),
    )
    assert simple.commands == (RunnerCommand(Runner.DJANGO),)
    assert [service.image for service in with_server.services] == ["postgres"]
    assert with_server.prepare == ("createuser -h localhost -U postgres -s runner",)


@pytest.mark.parametrize("step", [1, None, {"run": ["pytest"]}])
def test_a_job_with_a_malformed_step_is_named_as_skipped(read, step):
    found = read(workflow(odd={"steps": [step]}, test={"steps": [{"run": "pytest"}]}))
    assert (len(found.jobs), "job odd, because one of its steps is malformed" in found.skipped[0]) == (1, True)


def test_manage_py_may_be_run_as_a_module(read):
    steps = "python -m manage compilemessages\n          coverage run --module manage test"
    (job,) = read({PATH: f"on: push\njobs:\n  t:\n    steps:\n      - run: |\n          {steps}", "manage.py": ""}).jobs
    assert (job.commands, job.setup) == ((RunnerCommand(Runner.DJANGO),), ("python -m manage compilemessages",))


def test_a_workflow_saved_with_crlf_and_a_byte_order_mark_reads_like_a_clean_one(read):
    jobs = read({PATH: "\ufeff" + MATRIX.replace("\n", "\r\n"), "manage.py": ""}).jobs
    assert [job.env["DB"] for job in jobs] == ["sqlite", "postgres"]


def test_a_url_gets_the_port_of_its_service(job_of):
    url = "postgres://app:pw@localhost:${{ job.services.db.ports[5432] }}/shop"
    service = {"image": "postgres:16", "ports": ["5433:5432"], "env": {"POSTGRES_USER": "app"}}
    job = job_of({"run": "pytest", "env": {"URL": url}}, services={"db": service})
    assert job.env == {"URL": "postgres://app:pw@localhost:5433/shop"}
    assert job.services == (Service("db", "postgres:16", (), {5433: 5432}, {"POSTGRES_USER": "app"}),)


def test_a_job_in_a_container_reaches_its_services_by_name(job_of):
    job = job_of("pytest", container="python:3.12", services={"cache": {"image": "redis"}}, env={"REDIS_HOST": "cache"})
    assert (job.services[0].hosts, job.env) == (("cache",), {"REDIS_HOST": "cache"})


def test_variables_that_a_step_exports_reach_the_later_steps(job_of):
    export = 'echo "MODE=test" >> "$GITHUB_ENV"\ncat >> $GITHUB_ENV <<END\nTEXT<<STOP\na\nb\nSTOP\nLAST=1\nEND'
    assert job_of(export, "pytest").env == {"MODE": "test", "TEXT": "a\nb", "LAST": "1"}


def test_local_actions_and_called_workflows_are_followed(read):
    files = workflow(test={"uses": "./.github/workflows/shared.yml", "with": {"mode": "fast"}})
    files[".github/workflows/shared.yml"] = """
on: {workflow_call: {inputs: {mode: {default: slow}}}}
jobs:
  run:
    steps:
      - uses: ./.github/actions/prepare
        with: {package: gettext}
      - run: MODE=${{ inputs.mode }} pytest
"""
    files[".github/actions/prepare/action.yml"] = (
        "runs: {using: composite, steps: [{run: 'sudo apt-get install -y ${{ inputs.package }}', shell: bash}]}"
    )
    (job,) = read(files).jobs
    assert (job.packages, job.env) == (("gettext",), {"MODE": "fast"})


@pytest.mark.parametrize(
    ("condition", "is_taken"),
    [
        ("runner.os == 'Linux'", True),
        ("${{ !contains(github.event_name, 'pull') }}", False),
        ("success() && env.MODE != 'slow'", True),
        ("failure()", False),
        ("secrets.KEY != ''", False),
        ("needs.changes.outputs.assets == 'true'", False),
        ("((( not an expression", False),
    ],
)
def test_a_step_is_taken_only_if_its_condition_is_known_to_hold(job_of, condition, is_taken):
    job = job_of({"run": "mkdir media", "if": condition}, "pytest")
    assert job.setup == (("mkdir -p media",) if is_taken else ())


def test_a_workflow_that_runs_only_for_releases_is_not_read(read):
    assert read({PATH: "on: {push: {tags: ['v*']}}\njobs: {test: {steps: [{run: pytest}]}}"}).jobs == ()


def test_each_project_gets_the_job_that_tests_its_folder(read):
    jobs = {
        name: {"defaults": {"run": {"working-directory": name}}, "env": {"PART": name}, "steps": [{"run": "pytest"}]}
        for name in ("api", "worker")
    }
    files = workflow(**jobs) | {"api/pyproject.toml": "", "worker/pyproject.toml": ""}
    assert [job.env for job in read(files, folder="worker").jobs] == [{"PART": "worker"}]
