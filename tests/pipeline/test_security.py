"""A real worker on a cluster with TLS, SASL and access control."""

import itertools
import shlex
import uuid

import pytest
from confluent_kafka.admin import NewTopic

from streams.kafka.admin_client import fetch_partition_counts
from streams.kafka.connection import Connection
from streams.kafka.topics import TOPIC_SPECS
from tests.pipeline.cluster import Cluster, wait_until
from tests.pipeline.offline import compute_expected_lists, generate_events

pytestmark = pytest.mark.kafka

# As in docs/your-kafka.md.
PERMISSIONS = {
    "TOPIC": ["READ", "WRITE", "DESCRIBE_CONFIGS"],
    "GROUP": ["READ"],
    "TRANSACTIONAL_ID": ["WRITE"],
}


@pytest.fixture
def cluster(secure_kafka, tmp_path, monkeypatch):
    """Its commands log in as a user who has no permissions yet."""
    login = secure_kafka.get_login_settings(
        f"shop-{uuid.uuid4().hex[:8]}", "SASL_SSL", "SCRAM-SHA-512"
    )
    for name, value in login.items():
        monkeypatch.setenv(f"FOREBAY_{name.upper()}", value)
    with Cluster(Connection(**login), tmp_path) as running:
        yield running


def parse_create_command(command):
    words = shlex.split(command)
    options = list(itertools.pairwise(words))
    single = dict(options)
    config = dict(value.split("=") for flag, value in options if flag == "--config")
    counts = int(single["--partitions"]), int(single["--replication-factor"])
    return NewTopic(single["--topic"], *counts, config=config)


def test_the_documented_permissions_and_the_printed_topics_are_enough(cluster, secure_kafka):
    name = cluster.connection.name
    secure_kafka.grant_permissions(name, PERMISSIONS)
    cluster.get_startup_error()
    printed = [line for line in cluster.workers[0].log.splitlines() if "kafka-topics.sh" in line]
    assert len(printed) == len(TOPIC_SPECS)

    operator, source = Connection(secure_kafka.address, name), f"clicks-{name}"
    secure_kafka.grant_permissions(source, {"TOPIC": ["READ"]})
    admin = operator.connect_admin()
    for response in admin.create_topics(
        [*map(parse_create_command, printed), NewTopic(source, 2)]
    ).values():
        response.result()
    wait_until(lambda: source in fetch_partition_counts(cluster.connection.connect_admin()))
    events = generate_events(300)[0]
    Cluster(operator, cluster.directory).send(events[:150], topic=source)
    cluster.send(events[150:])

    worker = cluster.start("--source-topic", source)
    assert cluster.read_settled_lists() == compute_expected_lists(events)
    output = cluster.run("status", "--json").stdout
    cluster.run("forget", events[0]["user"])
    cluster.run("status", "--wait")
    cluster.run("export", cluster.directory / "lists.jsonl")
    assert len((cluster.directory / "lists.jsonl").read_text().splitlines()) == len(
        cluster.read_lists()
    )
    assert events[0]["user"] not in cluster.read_lists()
    worker.stop()
    assert "s3cret" not in output + "".join(worker.log for worker in cluster.workers)


@pytest.mark.parametrize(
    ("resource", "operation"),
    [
        ("TOPIC", "DESCRIBE_CONFIGS"),
        ("TOPIC", "READ"),
        ("TOPIC", "WRITE"),
        ("GROUP", "READ"),
        ("TRANSACTIONAL_ID", "WRITE"),
    ],
)
def test_a_missing_permission_is_one_clear_line(cluster, secure_kafka, resource, operation):
    permissions = PERMISSIONS | {"TOPIC": [*PERMISSIONS["TOPIC"], "CREATE"]}
    permissions[resource] = [
        permission for permission in permissions[resource] if permission != operation
    ]
    secure_kafka.grant_permissions(cluster.connection.name, permissions)
    assert "authoriz" in cluster.get_startup_error().lower()


def test_a_wrong_password_is_one_clear_line(cluster):
    assert "--sasl-password" in cluster.get_startup_error(env={"FOREBAY_SASL_PASSWORD": "hunter2"})
    assert "hunter2" not in cluster.workers[0].log
