"""Apache Kafka in Docker, through testcontainers."""

from contextlib import contextmanager
from types import SimpleNamespace

from testcontainers.core.container import DockerContainer
from testcontainers.core.wait_strategies import LogMessageWaitStrategy

from streams.admin.embedded_broker import HOST, find_free_port
from tests.brokers.apache import STARTUP_TIMEOUT_SECONDS, TEST_BROKER_PROPERTIES

IMAGE = "apache/kafka:4.4.0"


@contextmanager
def run_kafka_container():
    # testcontainers' own KafkaContainer runs only Confluent's image, and on every interface.
    port = find_free_port()
    properties = TEST_BROKER_PROPERTIES | {
        "node.id": 1,
        "process.roles": "broker,controller",
        "listeners": "PLAINTEXT://:9092,INSIDE://localhost:9093,CONTROLLER://localhost:9094",
        "advertised.listeners": f"PLAINTEXT://{HOST}:{port},INSIDE://localhost:9093",
        "listener.security.protocol.map": (
            "PLAINTEXT:PLAINTEXT,INSIDE:PLAINTEXT,CONTROLLER:PLAINTEXT"
        ),
        "inter.broker.listener.name": "INSIDE",
        "controller.listener.names": "CONTROLLER",
        "controller.quorum.voters": "1@localhost:9094",
        "offsets.topic.replication.factor": 1,
        "transaction.state.log.replication.factor": 1,
        "transaction.state.log.min.isr": 1,
    }
    container = DockerContainer(IMAGE).with_bind_ports(9092, (HOST, port))
    for key, value in properties.items():
        container.with_env("KAFKA_" + key.upper().replace(".", "_"), str(value))
    strategy = LogMessageWaitStrategy("Kafka Server started").with_startup_timeout(
        STARTUP_TIMEOUT_SECONDS
    )
    with container.waiting_for(strategy):
        yield SimpleNamespace(address=f"{HOST}:{port}")
