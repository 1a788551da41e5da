from support.repos import workflow

COMPOSE = """
services:
  db:
    image: postgres:17
    environment:
      - POSTGRES_PASSWORD=${DB_PASSWORD?Set it}
      - POSTGRES_DB=${DB_NAME:-shop}
    volumes: ["./init.sql:/docker-entrypoint-initdb.d/init.sql"]
  proxy:
    image: traefik
  web:
    build: ./backend
    depends_on: [db]
    environment: {DB_HOST: db}
"""
FILES = {
    "compose.yml": COMPOSE,
    "compose.override.yml": "services: {db: {ports: ['5432:5432']}}",
    ".env": "DB_PASSWORD='local'\n",
    "init.sql": "CREATE EXTENSION citext;",
    "backend/Dockerfile": "FROM python:3.12\nWORKDIR /app\nCOPY . /app\n",
    "backend/pyproject.toml": "",
    "backend/alembic.ini": "",
    "backend/tests/test_it.py": "",
}


def test_tests_that_run_in_a_container_get_its_variables_and_reach_the_database_by_name(job_of):
    job = job_of("docker compose up -d", "docker compose exec -T web pytest /app/tests", files=FILES, folder="backend")
    (database,) = job.services
    assert (database.hosts, database.ports) == (("db",), {5432: 5432})
    assert database.env == {"POSTGRES_PASSWORD": "local", "POSTGRES_DB": "shop"}
    assert (job.env, job.commands[0].arguments) == ({"DB_HOST": "db"}, ("tests",))
    assert job.prepare == ("psql -h localhost -U postgres -d shop <../init.sql", "alembic upgrade head")
    assert "Skipped the service `proxy`, because tests are unlikely to talk to it." in job.skipped


def test_a_repository_with_no_ci_gets_the_databases_of_its_compose_file(read):
    files = FILES | {".env.example": FILES[".env"]}
    del files[".env"]
    (job,) = read(files, folder="backend").jobs
    assert (job.source, job.env) == ("compose.yml", {"DB_HOST": "db"})
    assert job.services[0].env["POSTGRES_PASSWORD"] == "local"


def test_the_compose_file_is_the_second_choice_if_ci_starts_no_service(read):
    files = FILES | workflow(test={"steps": [{"run": "cd backend && pytest"}]})
    assert [len(job.services) for job in read(files, folder="backend").jobs] == [0, 1]


def test_a_server_that_docker_runs_in_the_background_is_a_service(job_of):
    (service,) = job_of("docker run -d --name cache -p 6380:6379 redis:7", "pytest").services
    assert (service.name, service.image, service.ports) == ("cache", "redis:7", {6380: 6379})
