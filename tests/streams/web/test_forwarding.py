"""Forwarding, and the responses while a partition has no owner."""

from streams.formats.partitioning import get_partition
from streams.kafka.manifest import read_manifest
from tests.pipeline.cluster import wait_until
from tests.streams.web.client import TOKEN_ENVIRONMENT, Client
from tests.streams.web.fixture_data import WORKER_FLAGS

USERS = {get_partition(f"u{n}", 4): f"u{n}" for n in range(30)}
PATHS = [f"/v1/users/{USERS[partition]}/recommendations" for partition in range(4)]


def test_a_forwarded_request_is_not_forwarded_again(cluster, storefronts):
    def get_statuses(header):
        headers = {"Forebay-Forwarded": header}
        return sorted(client.send_get(PATHS[0], headers=headers).status for client in storefronts)

    assert get_statuses(f"{read_manifest(cluster.connection).id};0;") == [200, 503]
    assert get_statuses("another deployment;0;") == [503, 503]
    assert get_statuses("malformed") == get_statuses("x;1;%00") == [400, 400]


def test_during_a_rebalance_a_response_is_correct_or_503(cluster, storefronts):
    cluster.wait_until_settled()
    expected = {path: storefronts[0].get(path) for path in PATHS}

    def check_responses(clients):
        responses = [(path, client.send_get(path)) for client in clients for path in PATHS]
        for path, (status, headers, body) in responses:
            if status == 503:
                assert headers["Retry-After"] == "1"
            else:
                assert body == expected[path]
        return all(response.status == 200 for _, response in responses)

    third_worker = cluster.start(*WORKER_FLAGS, name="c", env=TOKEN_ENVIRONMENT, wait=False)
    try:
        wait_until(
            lambda: (
                third_worker.assert_running()
                or (check_responses(storefronts) and third_worker.get("/healthz")[0])
            )
        )
        clients = [*storefronts, Client(third_worker, storefronts[0].token)]
        wait_until(lambda: check_responses(clients) and third_worker.get("/readyz")[0] == 200)
        [owned_partitions] = [
            report.partitions
            for report in cluster.wait_until_settled().workers
            if report.url == third_worker.url
        ]
        third_worker.freeze()
        timed_out = storefronts[0].send_get(PATHS[owned_partitions[0]])
        assert (timed_out.status, timed_out.headers["Retry-After"]) == (503, "1")
    finally:
        third_worker.resume()
        third_worker.process.terminate()
    wait_until(lambda: check_responses(storefronts) and third_worker.process.poll() is not None)
    cluster.workers.remove(third_worker)
    wait_until(
        lambda: len(cluster.wait_until_settled().workers) == 2 and check_responses(storefronts)
    )
