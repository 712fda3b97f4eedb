"""Two deployments are shared by these tests, because a worker takes seconds to start."""

import uuid
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from threading import Thread

import pytest

from streams.kafka.connection import Connection
from tests.pipeline.cluster import Cluster, wait_until
from tests.streams.web.browser import browser  # noqa: F401
from tests.streams.web.client import ADMIN_TOKEN, STOREFRONT_TOKEN, TOKEN_ENVIRONMENT, Client
from tests.streams.web.fixture_data import WORKER_FLAGS, generate_fixture_data
from tests.streams.web.merchandising_data import pantry  # noqa: F401


def create_cluster(broker, tmp_path_factory):
    connection = Connection(broker.address, f"web-{uuid.uuid4().hex[:12]}")
    return Cluster(connection, tmp_path_factory.mktemp("web"))


@pytest.fixture(scope="package")
def allowed_origin(tmp_path_factory):
    """The origin of a static server that --allow-origin names."""
    handler = partial(SimpleHTTPRequestHandler, directory=tmp_path_factory.mktemp("site"))
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


@pytest.fixture(scope="package")
def cluster(broker, allowed_origin, tmp_path_factory):
    """Two workers with tokens and the fixture data. A test may add its own users and items."""
    with create_cluster(broker, tmp_path_factory) as cluster:
        events, catalog = generate_fixture_data()
        cluster.send_items(catalog)
        cluster.send(events)
        flags = *WORKER_FLAGS, "--allow-origin", allowed_origin
        for name in "ab":
            cluster.start(*flags, name=name, env=TOKEN_ENVIRONMENT, wait=False)
        for worker in cluster.workers:
            worker.wait_until_ready()
        wait_until(lambda: len(cluster.wait_until_settled().workers) == 2)
        yield cluster
        for worker in cluster.workers:
            worker.assert_running()
            assert not any(secret in worker.log for secret in TOKEN_ENVIRONMENT.values())
            assert "Traceback" not in worker.log, worker.log


@pytest.fixture(scope="package")
def empty_cluster(broker, tmp_path_factory):
    """One worker with default settings and no tokens. Tests must not write to it."""
    with create_cluster(broker, tmp_path_factory) as cluster:
        cluster.start()
        yield cluster


@pytest.fixture(scope="package")
def admins(cluster):
    return [Client(worker, ADMIN_TOKEN) for worker in cluster.workers]


@pytest.fixture(scope="package")
def admin(admins):
    return admins[0]


@pytest.fixture(scope="package")
def storefronts(cluster):
    return [Client(worker, STOREFRONT_TOKEN) for worker in cluster.workers]


@pytest.fixture(scope="package")
def storefront(storefronts):
    return storefronts[0]


@pytest.fixture(scope="package")
def tokenless_client(empty_cluster):
    return Client(empty_cluster.workers[0])
