from types import SimpleNamespace

import pytest

from ownbench.tasks.build.databases import Database, databases_of

OF_THE_AGENT = Database("agent", "agent", 5432)


@pytest.mark.parametrize(
    ("env", "named"),
    [
        ({"DATABASE_URL": "postgresql:///test"}, [Database("agent", "test", 5432)]),
        ({"DB": "postgresql+psycopg://a%20b:pw@localhost:5433/shop?sslmode=disable"}, [Database("a b", "shop", 5433)]),
        ({"DB": "postgres://shop@127.0.0.1"}, [Database("shop", "shop", 5432)]),
        ({"PGUSER": "me", "PGDATABASE": "mine"}, [Database("me", "mine", 5432)]),
        ({"DB": "postgres://db.example.com/shop", "CACHE": "redis://localhost/0"}, []),
    ],
)
def test_the_databases_that_the_variables_name_on_this_server_are_made(env, named):
    assert databases_of([SimpleNamespace(packages=("postgresql-15",), env=env)]) == [*named, OF_THE_AGENT]


def test_a_client_alone_gets_no_database():
    assert databases_of([SimpleNamespace(packages=("postgresql-client",), env={"DB": "postgresql:///test"})]) == []
