PIPELINE = """
include:
  - local: ci/base.yml
  - template: Security/SAST.gitlab-ci.yml
variables:
  POSTGRES_DB: shop
  DATABASE_URL: postgres://postgres@db/$POSTGRES_DB
  API_KEY: $PROJECT_KEY
default:
  before_script:
    - apt-get update -qq && apt-get install -y libpq-dev
test:
  extends: .with-database
  script:
    - !reference [.migrate, script]
    - pytest --import-mode importlib
deploy:
  stage: deploy
  script: [pytest, twine upload dist/*]
"""
BASE = """
.with-database:
  services:
    - {name: "postgres:16", alias: db}
.migrate:
  script: [alembic upgrade head]
"""


def test_includes_defaults_extends_and_references_make_one_job(read):
    found = read({".gitlab-ci.yml": PIPELINE, "ci/base.yml": BASE})
    (job,) = found.jobs
    assert job.source == ".gitlab-ci.yml, job test"
    assert (job.packages, job.prepare) == (("libpq-dev",), ("alembic upgrade head",))
    assert job.env == {"POSTGRES_DB": "shop", "DATABASE_URL": "postgres://postgres@db/shop"}
    assert (job.services[0].hosts, job.services[0].env["POSTGRES_DB"]) == (("db", "postgres"), "shop")
    assert job.commands[0].arguments == ("--import-mode", "importlib")
    assert "Skipped the variable `API_KEY`, because its value cannot be resolved." in job.skipped
    assert "SAST" in found.skipped[0]


def test_each_entry_of_a_parallel_matrix_is_a_job(read):
    pipeline = "test:\n  parallel: {matrix: [{DB: [sqlite, memory], PYTHON: ['3.11', '3.12']}]}\n  script: pytest"
    assert [job.env for job in read({".gitlab-ci.yml": pipeline}).jobs] == [{"DB": "sqlite"}, {"DB": "memory"}]
