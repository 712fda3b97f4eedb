"""Both Kafka clients accept the same certificates, including those with no key identifiers."""

import asyncio
import uuid

import pytest
from aiokafka import AIOKafkaProducer
from aiokafka.errors import KafkaConnectionError

from models.errors import ForebayError
from streams.kafka.connection import Connection
from tests.brokers.certificates import TRUSTED_PAIRS, UNTRUSTED_PAIRS
from tests.pipeline.cluster import Cluster
from tests.pipeline.offline import compute_expected_lists, generate_events

pytestmark = pytest.mark.kafka


def build_connection(kafka, server, authority):
    name = f"tls-{uuid.uuid4().hex[:8]}"
    return Connection(kafka.tls_addresses[server], name, tls_ca_file=kafka.pem_paths[authority])


async def connect_aiokafka(connection):
    producer = AIOKafkaProducer(**connection.get_aiokafka_config())
    try:
        await producer.start()
        return producer.client.cluster.brokers()
    finally:
        await producer.stop()


@pytest.mark.parametrize(("server", "authority"), TRUSTED_PAIRS)
def test_both_clients_accept(secure_kafka, server, authority):
    connection = build_connection(secure_kafka, server, authority)
    assert connection.connect_admin().list_topics().brokers
    assert asyncio.run(connect_aiokafka(connection))


@pytest.mark.parametrize(("server", "authority"), UNTRUSTED_PAIRS)
def test_both_clients_reject(secure_kafka, caplog, server, authority):
    connection = build_connection(secure_kafka, server, authority)
    with pytest.raises(ForebayError, match="certificate verify failed"):
        connection.connect_admin()
    with pytest.raises(KafkaConnectionError):
        asyncio.run(connect_aiokafka(connection))
    assert "CERTIFICATE_VERIFY_FAILED" in caplog.text


def test_a_worker_runs_with_no_authority_key_identifier(secure_kafka, tmp_path, monkeypatch):
    connection = build_connection(secure_kafka, "direct", "root-ca")
    monkeypatch.setenv("FOREBAY_TLS_CA_FILE", connection.tls_ca_file)
    events = generate_events(100)[0]
    with Cluster(connection, tmp_path) as cluster:
        cluster.send(events)
        cluster.start()
        assert cluster.read_settled_lists() == compute_expected_lists(events)


@pytest.mark.parametrize(("server", "authority"), UNTRUSTED_PAIRS[:2])
def test_a_worker_reports_an_untrusted_certificate(secure_kafka, tmp_path, server, authority):
    connection = build_connection(secure_kafka, server, authority)
    with Cluster(connection, tmp_path) as cluster:
        assert "--tls-ca-file" in cluster.get_startup_error("--tls-ca-file", connection.tls_ca_file)
