import asyncio
import logging

import pytest
from aiokafka import AIOKafkaConsumer
from aiokafka.errors import KafkaConnectionError
from confluent_kafka import Producer
from confluent_kafka.admin import NewTopic

from models.errors import ForebayError
from streams.admin.embedded_broker import HOST, find_free_port
from streams.kafka.connection import Connection


async def read_first_value(connection, topic):
    consumer = AIOKafkaConsumer(
        topic, auto_offset_reset="earliest", **connection.get_aiokafka_config()
    )
    try:
        await consumer.start()
        return (await asyncio.wait_for(consumer.getone(), 30)).value
    finally:
        await consumer.stop()


def produce_and_consume(connection):
    """Produce with confluent-kafka and consume with aiokafka."""
    topic = connection.get_topic("probe")
    admin = connection.connect_admin()
    admin.create_topics([NewTopic(topic, 1)])[topic].result()
    producer = Producer(connection.get_confluent_config())
    producer.produce(topic, b"hello")
    assert producer.flush(30) == 0
    return asyncio.run(read_first_value(connection, topic))


def test_both_clients_reach_the_broker(connection):
    assert produce_and_consume(connection) == b"hello"


def test_connecting_creates_no_topic(connection):
    assert (
        connection.get_topic("interactions") not in connection.connect_admin().list_topics().topics
    )


def test_unreachable_broker_gives_a_one_line_error(capfd):
    address = f"{HOST}:{find_free_port()}"
    with pytest.raises(ForebayError, match=f"{address} .*refused.*--broker") as raised:
        Connection(address).connect_admin(timeout_seconds=0.3)
    assert "\n" not in str(raised.value)
    assert capfd.readouterr().err == ""


@pytest.mark.parametrize(
    ("settings", "flag"),
    [
        ({"broker": "kafka"}, "--broker"),
        ({"broker": "kafka://host:9092"}, "--broker"),
        ({"name": "my shop"}, "--name"),
        ({"name": ""}, "--name"),
        ({"sasl_username": "shop"}, "--sasl-password"),
        ({"sasl_mechanism": "SCRAM-SHA-512"}, "--sasl-username"),
        ({"tls_cert_file": "client.pem"}, "--tls-key-file"),
    ],
)
def test_invalid_setting_names_its_flag(settings, flag):
    with pytest.raises(ValueError, match=flag):
        Connection(**settings)


@pytest.mark.parametrize(
    "get_config", [Connection.get_confluent_config, Connection.get_aiokafka_config]
)
def test_unreadable_certificate_is_named(get_config, tmp_path):
    (tmp_path / "invalid.pem").write_text("invalid")
    invalid, missing = str(tmp_path / "invalid.pem"), str(tmp_path / "missing.pem")
    with pytest.raises(ForebayError, match=r"--tls-ca-file .*missing\.pem"):
        get_config(Connection(tls_ca_file=missing))
    with pytest.raises(ForebayError, match=r"--tls-cert-file .*invalid\.pem"):
        get_config(Connection(tls_cert_file=invalid, tls_key_file=invalid))


@pytest.mark.kafka
@pytest.mark.parametrize(
    ("protocol", "mechanism"),
    [
        ("SASL_SSL", "PLAIN"),
        ("SASL_SSL", "SCRAM-SHA-256"),
        ("SASL_SSL", "SCRAM-SHA-512"),
        ("SASL_PLAINTEXT", "SCRAM-SHA-256"),
        ("SSL", None),
    ],
)
def test_both_clients_authenticate(secure_kafka, protocol, mechanism, caplog):
    name = f"{protocol}-{mechanism}"
    secure_kafka.grant_permissions(name, {"TOPIC": ["CREATE", "READ", "WRITE"]})
    connection = Connection(**secure_kafka.get_login_settings(name, protocol, mechanism))
    with caplog.at_level(logging.DEBUG):
        assert produce_and_consume(connection) == b"hello"
    assert caplog.records
    assert "s3cret" not in caplog.text


@pytest.mark.kafka
@pytest.mark.parametrize("mechanism", ["PLAIN", "SCRAM-SHA-512"])
def test_wrong_password_error_names_the_flag_and_not_the_password(secure_kafka, mechanism):
    login = secure_kafka.get_login_settings("x", mechanism=mechanism) | {"sasl_password": "hunter2"}
    with pytest.raises(ForebayError, match=r"Authentication failed.*--sasl-password") as raised:
        Connection(**login).connect_admin()
    assert "hunter2" not in str(raised.value)


@pytest.mark.kafka
@pytest.mark.parametrize("mismatch", ["authority", "host name"])
def test_both_clients_reject_a_broker_that_they_cannot_verify(secure_kafka, mismatch):
    login = secure_kafka.get_login_settings("x")
    if mismatch == "authority":
        login["tls_ca_file"] = secure_kafka.pem_paths["other-ca"]
    else:
        login["broker"] = login["broker"].replace(HOST, "localhost")
    with pytest.raises(ForebayError, match=r"certificate verify failed.*--tls-ca-file"):
        Connection(**login).connect_admin()
    with pytest.raises(KafkaConnectionError):
        asyncio.run(read_first_value(Connection(**login), "x"))


@pytest.mark.kafka
def test_listener_that_needs_tls_or_sasl_is_reported(secure_kafka):
    for address in secure_kafka.listener_addresses.values():
        with pytest.raises(ForebayError, match="--tls or SASL"):
            Connection(address).connect_admin(timeout_seconds=0.5)
