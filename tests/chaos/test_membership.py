import time

import pytest

from streams.monitoring.status import watch_status
from tests.chaos.load import Load
from tests.pipeline.cluster import wait_until

pytestmark = pytest.mark.kafka


def wait_for_assignment(cluster, *partition_counts):
    """Wait until the running workers own `partition_counts` partitions, in any order."""
    statuses = watch_status(cluster.connection)

    def is_assigned():
        for worker in cluster.workers:
            worker.assert_running()
        running = [w for w in next(statuses).workers if w.state == "running"]
        return sorted(len(worker.partitions) for worker in running) == sorted(partition_counts)

    wait_until(is_assigned)
    statuses.close()


def test_one_to_three_workers_and_back_with_one_joining_a_restore_and_one_dying(cluster):
    with Load(cluster) as load:
        first = load.start_worker("a")
        load.wait_for_events()
        second = load.start_worker("b", wait=False)
        time.sleep(0.7)  # so that the third arrives during the second's restore
        third = load.start_worker("c", wait=False)
        wait_for_assignment(cluster, 2, 1, 1)
        load.wait_for_events()
        first.kill()
        wait_for_assignment(cluster, 2, 2)
        load.wait_for_events()
        second.stop()
        wait_for_assignment(cluster, 4)
        assert third.get("/readyz")[0] == 200


@pytest.mark.parametrize(
    "iteration", [0, *(pytest.param(iteration, marks=pytest.mark.long) for iteration in (1, 2, 3))]
)
def test_frozen_worker_overwrites_nothing_when_it_resumes(cluster, iteration):
    with Load(cluster) as load:
        frozen = load.start_worker("a", wait=False)
        load.start_worker("b", wait=False)
        wait_for_assignment(cluster, 2, 2)
        load.wait_for_events(300 + 70 * iteration)
        frozen.freeze()
        wait_for_assignment(cluster, 4)
        load.wait_for_events()
        load.stop()
        load.assert_consistent()

        frozen.is_expected_to_run = False
        frozen.resume()
        wait_until(
            lambda: (
                frozen.process.poll()
                or (frozen.log.count("Ready") > 1 and frozen.get("/readyz")[0] == 200)
            )
        )
        if frozen.process.poll():
            assert "another worker has taken over" in frozen.log
