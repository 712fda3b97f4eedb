"""One broker for the session, selected by `--broker`. Each test uses its own topics."""

import uuid
from contextlib import nullcontext
from types import SimpleNamespace

import pytest

from streams.admin.embedded_broker import run_embedded_broker
from streams.kafka.connection import Connection


def pytest_addoption(parser):
    parser.addoption(
        "--broker",
        default="embedded",
        help="embedded (the default), kafka (Apache Kafka from Maven; needs Java 25), "
        "testcontainers (needs Docker), or the HOST:PORT of a running Apache Kafka",
    )
    parser.addoption("--long", action="store_true", help="run the long set of failure tests")


def pytest_configure(config):
    config.addinivalue_line("markers", "kafka: needs Apache Kafka; skipped on the embedded broker")
    config.addinivalue_line("markers", "long: runs only with --long")
    config.addinivalue_line("markers", "pipeline: everything in tests/pipeline and tests/chaos")
    choice = config.getoption("broker")
    if choice not in ("embedded", "kafka", "testcontainers") and ":" not in choice:
        raise pytest.UsageError("--broker must be embedded, kafka, testcontainers or HOST:PORT")


@pytest.hookimpl(optionalhook=True)
def pytest_xdist_setupnodes():
    """Compile the kernels once, before the xdist workers start and each compile them."""
    from streams.config.worker import WorkerConfig
    from streams.worker.warmup import warm_up

    warm_up(WorkerConfig())


def pytest_itemcollected(item):
    if item.nodeid.startswith(("tests/pipeline/", "tests/chaos/")):
        item.add_marker("pipeline")


def pytest_runtest_setup(item):
    if item.get_closest_marker("kafka") and item.config.getoption("broker") == "embedded":
        pytest.skip("needs Apache Kafka: pass --broker kafka")
    if item.get_closest_marker("long") and not item.config.getoption("long"):
        pytest.skip("part of the long set: pass --long")


@pytest.fixture(scope="session")
def broker(request, tmp_path_factory):
    """A running broker, with its `address`."""
    match request.config.getoption("broker"):
        case "embedded":
            broker_context = run_embedded_broker(tmp_path_factory.mktemp("broker"))
        case "kafka":
            from tests.brokers.apache import ApacheKafka

            broker_context = ApacheKafka(tmp_path_factory.mktemp("kafka"))
        case "testcontainers":
            from tests.brokers.container import run_kafka_container

            broker_context = run_kafka_container()
        case address:
            broker_context = nullcontext(SimpleNamespace(address=address))
    with broker_context as running_broker:
        yield running_broker


@pytest.fixture(scope="session")
def secure_kafka(tmp_path_factory):
    """A separate Apache Kafka with TLS, SASL and ACLs. Mark the test `kafka`."""
    from tests.brokers.secure import SecureKafka

    with SecureKafka(tmp_path_factory.mktemp("secure")) as kafka:
        yield kafka


@pytest.fixture
def schema_registry():
    from tests.brokers.registry import run_schema_registry

    with run_schema_registry() as registry:
        yield registry


@pytest.fixture
def connection(broker):
    """A connection with a unique deployment name."""
    return Connection(broker.address, f"test-{uuid.uuid4().hex[:12]}")
