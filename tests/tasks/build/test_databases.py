from types import SimpleNamespace

import pytest

from ownbench.schemas.ci import Service
from ownbench.tasks.build.databases import servers_of

OF_THE_AGENT = {"agent": "agent"}


def servers(*services, packages=(), env=None, prepare=()):
    return servers_of([SimpleNamespace(packages=packages, services=services, env=env or {}, prepare=prepare)])


@pytest.mark.parametrize(
    ("env", "databases", "port"),
    [
        ({"DATABASE_URL": "postgresql:///test"}, {"test": "agent"}, 5432),
        ({"DB": "postgresql+psycopg://a%20b:pw@localhost:5433/shop?sslmode=disable"}, {"shop": "a b"}, 5433),
        ({"DB": "postgres://shop@127.0.0.1"}, {"shop": "shop"}, 5432),
        ({"DB": "host=localhost port=6000 user=me dbname='mine' sslmode=disable"}, {"mine": "me"}, 6000),
        ({"PGUSER": "me", "PGDATABASE": "mine"}, {"mine": "me"}, 5432),
        ({"DB": "postgres://db.example.com/shop", "CACHE": "redis://localhost/0"}, {}, 5432),
        ({"DB": "postgres://localhost:99999/a%0Ab"}, {}, 5432),
        (
            {"APP_DB_USER": "me", "APP_DB_NAME": "mine", "SQL_DATABASE": "/tmp/a.db", "A_USER": "b"},
            {"mine": "me"},
            5432,
        ),
        ({"POSTGRES_USER": "me", "POSTGRES_DB": "mine", "MYSQL_DATABASE": "other"}, {"mine": "me"}, 5432),
    ],
)
def test_the_databases_that_the_variables_name_on_this_server_are_made(env, databases, port):
    (server,) = servers(packages=("postgresql-15",), env=env)
    assert (server.databases, server.ports[0], server.services) == (databases | OF_THE_AGENT, port, ())


def test_a_client_alone_gets_no_database():
    assert servers(packages=("postgresql-client",), env={"DB": "postgresql:///test"}) == []


@pytest.mark.parametrize(
    ("env", "databases"),
    [
        ({}, {"postgres": "postgres"}),
        ({"POSTGRES_USER": "shop"}, {"shop": "shop"}),
        ({"POSTGRES_DB": "shop"}, {"shop": "postgres"}),
        ({"POSTGRESQL_USERNAME": "me", "POSTGRESQL_DATABASE": "shop"}, {"shop": "me"}),
    ],
)
def test_postgresql_has_what_its_image_would_make(env, databases):
    (server,) = servers(Service("db", "postgres:16", env=env))
    assert server.databases == databases | OF_THE_AGENT


def test_a_server_listens_where_the_project_connects_and_answers_at_its_other_ports():
    service = Service("db", "postgres", hosts=("db",), ports={5433: 5432})
    (server,) = servers(service, env={"A": "postgres://me@localhost:5433/a", "B": "postgres://you@db/b"})
    assert (server.ports, server.databases["a"], server.databases["b"]) == ((5433, 5432), "me", "you")


@pytest.mark.parametrize(
    "steps",
    [
        ["createuser -U postgres -s me", "( createdb -h localhost -U postgres -O me mine )"],
        ["""psql -c 'create role me login; CREATE DATABASE "mine"'"""],
    ],
)
def test_what_a_step_creates_in_postgresql_is_left_to_that_step(steps):
    (server,) = servers(Service("db", "postgres"), env={"DB": "postgres://me@localhost/mine"}, prepare=steps)
    assert (set(server.users), set(server.databases)) == ({"postgres", "agent"}, {"postgres", "agent"})


def test_mariadb_has_the_users_and_databases_of_the_image_the_variables_and_the_steps():
    env = {"MYSQL_ROOT_PASSWORD": "r", "MARIADB_USER": "me", "MARIADB_PASSWORD": "m", "MYSQL_DATABASE": "a"}
    (server,) = servers(
        Service("db", "mysql:8", env=env),
        env={"URL": "mysql+pymysql://you:y%40@localhost/b", "DSN": "go:g@tcp(127.0.0.1:3307)/c?parseTime=true"},
        prepare=["mysql -e 'CREATE DATABASE IF NOT EXISTS `d`; GRANT ALL ON d.* TO me'"],
    )
    assert server.users == {"root": "r", "me": "m", "you": "y@", "go": "g"}
    assert (set(server.databases), set(server.ports)) == (set("abcd"), {3306, 3307})


@pytest.mark.parametrize(
    ("service", "url", "password"),
    [
        (Service("r", "redis", env={"REDIS_PASSWORD": "ignored"}), "redis://localhost/1", ""),
        (Service("r", "redis"), "redis://:secret@localhost/1", "secret"),
        (Service("r", "redis", command=("redis-server", "--requirepass", "secret")), "", "secret"),
        (Service("r", "redis", env={"P": "secret"}, command=("sh", "-c", 'redis --requirepass "$P"')), "", "secret"),
        (Service("r", "bitnami/redis", env={"REDIS_PASSWORD": "secret"}), "", "secret"),
    ],
)
def test_redis_has_a_password_only_if_its_clients_send_one(service, url, password):
    (server,) = servers(service, env={"CACHE": url})
    assert (server.users, server.databases, server.ports) == ({"default": password}, {}, (6379,))
