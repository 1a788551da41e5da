"""Describes the servers that CI starts, from its ports, its images and the machine's own services."""

import re
from collections.abc import Iterable

from ownbench.schemas.ci import Service
from ownbench.tasks.recipes.ci.documents import table, text

_PORT = re.compile(r"(?:.*:)??(?:(\d{1,5}|\W?):)?(\d{1,5})(?:/tcp)?")
_FOR_TESTS = re.compile(
    r"mongo(db)?|memcached|rabbitmq|(elastic|open|meili)search|minio|(cp-)?(kafka|zookeeper)|redpanda|nats|etcd|solr"
    r"|clickhouse(-server)?|cassandra|scylla|localstack|azurite|dynamodb-local|neo4j|couchdb|influxdb|cockroach"
    r"|timescaledb(-ha)?|redis-stack(-server)?|qdrant|typesense|mail(pit|hog|catcher|dev)|(eclipse-)?mosquitto"
)
# GitHub's Ubuntu runners have these installed. Their MySQL has the password `root`.
_OF_THE_MACHINE = {
    r"postgres(ql)?(-[\d.]+|@.*)?": Service("postgres", "postgres", ports={5432: 5432}),
    r"mysqld?(-server.*)?": Service("mysql", "mysql", ports={3306: 3306}, env={"MYSQL_ROOT_PASSWORD": "root"}),
    r"mariadb(-server.*)?": Service("mariadb", "mariadb", ports={3306: 3306}),
    r"redis(-server)?": Service("redis", "redis", ports={6379: 6379}),
    r"mongod(b)?": Service("mongo", "mongo", ports={27017: 27017}),
    r"memcached": Service("memcached", "memcached", ports={11211: 11211}),
    r"rabbitmq-server": Service("rabbitmq", "rabbitmq", ports={5672: 5672}),
}


def published_ports(entries: Iterable[object]) -> dict[int, int]:
    """Reads entries such as `5433:5432`. A port that Docker would choose is the server's own."""
    ports = {}
    for entry in entries:
        long = table(entry)
        short = f"{text(long.get('published'))}:{text(long.get('target'))}" if long else text(entry)
        if match := _PORT.fullmatch(short[:100]):
            own = int(match[2])
            ports[(int(match[1]) if (match[1] or "").isdecimal() else 0) or own] = own
    return {published: own for published, own in ports.items() if 0 < own < 2**16 and published < 2**16}


def machine_service(name: str) -> Service | None:
    """Returns the server that a systemd unit or a Debian package of this name starts."""
    name = name.removesuffix(".service")
    return next((service for pattern, service in _OF_THE_MACHINE.items() if re.fullmatch(pattern, name)), None)


def image_name(image: str) -> str:
    return re.split("[:@]", image.rpartition("/")[2])[0]


def is_for_tests(service: Service) -> bool:
    """Returns whether tests are likely to talk to a server, as they are not to a proxy or an admin page."""
    return bool(service.kind or _FOR_TESTS.fullmatch(image_name(service.image)))
