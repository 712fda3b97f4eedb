import os
import random
import shutil
import subprocess
import time
from contextlib import suppress

import pytest
from confluent_kafka.admin import AlterConfigOpType, ConfigEntry, ConfigResource

from tests.chaos.load import Load
from tests.pipeline.cluster import wait_until
from tests.pipeline.offline import compute_expected_lists, generate_events

pytestmark = pytest.mark.kafka


@pytest.mark.timeout(1800)
@pytest.mark.parametrize("kill_count", [4, pytest.param(100, marks=pytest.mark.long)])
def test_kills_at_random_moments(cluster, kill_count):
    rng = random.Random(kill_count)
    with Load(cluster, seconds=100 + 10 * kill_count) as load:
        for index in range(kill_count):
            worker = load.start_worker(wait=False)
            if index % 3 == 1:  # during recovery
                wait_until(lambda w=worker: w.assert_running() or w.get("/readyz")[0])
                time.sleep(rng.uniform(0, 0.8))
            else:
                worker.wait_until_ready()
                time.sleep(rng.uniform(0, 2.5))
            worker.kill()
            if index % 10 == 3:
                shutil.rmtree(worker.data_directory)
        load.start_worker()


def test_sigterm_drains_then_a_corrupt_data_directory_is_restored(cluster):
    with Load(cluster) as load:
        worker = load.start_worker()
        load.wait_for_events()
        worker.stop()
        assert cluster.count_committed("routed") > 0

        stores = sorted((worker.data_directory / "tables").glob("*.db"))
        for store, pattern in zip(stores, ["*.sst", "MANIFEST-*", "CURRENT"], strict=False):
            path = max(store.glob(pattern), key=lambda file: file.stat().st_size)
            data = bytearray(path.read_bytes())
            data[8:16] = bytes(byte ^ 0x55 for byte in data[8:16])
            path.write_bytes(data)
        next(stores[3].glob("*.sst")).unlink()
        assert load.start_worker().log.count("is damaged; restoring") == 4


@pytest.fixture
def small_disk(tmp_path):
    (disk := tmp_path / "disk").mkdir()
    if subprocess.run(["mount", "-t", "tmpfs", "-o", "size=8m", "tmpfs", disk]).returncode:
        pytest.skip("needs permission to mount a tmpfs")
    yield disk
    subprocess.run(["umount", "--lazy", disk], check=True)


def test_full_disk_stops_the_worker_and_loses_nothing(small_disk, cluster):
    with Load(cluster) as load:
        worker = load.start_worker("disk/a")
        with suppress(OSError):
            (small_disk / "filler").write_bytes(os.urandom(2**24))
        load.wait_for_events()
        load.start_worker("b", wait=False)  # the rebalance makes RocksDB flush its memtables
        assert worker.wait() == 1
        assert "No space left" in worker.log and "Traceback" not in worker.log
        (small_disk / "filler").unlink()
        load.start_worker("disk/a")


def test_recovery_from_topics_that_kafka_has_compacted(cluster):
    events, catalog = generate_events()
    unavailable = catalog[0] | {"available": False}
    suffixes = ("users-changelog", "sampled", "items", "catalog")
    worker, admin = cluster.start(), cluster.connection.connect_admin()
    eager_compaction = {
        "segment.ms": 100,
        "min.cleanable.dirty.ratio": 0.001,
        "delete.retention.ms": 100,
        "min.compaction.lag.ms": 0,
    }
    options = {"incremental_operation": AlterConfigOpType.SET}
    entries = [ConfigEntry(key, str(value), **options) for key, value in eager_compaction.items()]
    topics = map(cluster.connection.get_topic, suffixes)
    resources = [ConfigResource("topic", topic, incremental_configs=entries) for topic in topics]
    for future in admin.incremental_alter_configs(resources).values():
        future.result()
    cluster.send_items([*catalog, unavailable])
    cluster.send(events[:1000])
    cluster.wait_until_settled()
    worker.stop()

    # Data directory `a` keeps u0 while another worker erases u0 and Kafka deletes the tombstone.
    worker = cluster.start(name="b")
    cluster.send([*events[1000:], {"user": "u0", "type": "forget"}])
    events = [event for event in events if event["user"] != "u0"]

    def is_compacted():
        # Only a newer write closes a segment, which the log cleaner requires.
        new_events = [event | {"time": time.time()} for event in events[:30]]
        events.extend(new_events)
        cluster.send(new_events)
        cluster.send_items(catalog[-1:])
        cluster.wait_until_settled()
        keys = {suffix: [key for key, _ in cluster.read_messages(suffix)] for suffix in suffixes}
        is_erased = b"u0" not in keys["users-changelog"] + keys["sampled"]
        return is_erased and keys["items"].count(unavailable["item"].encode()) == 1

    wait_until(is_compacted)
    worker.kill()
    cluster.start(name="a")
    assert cluster.read_settled_lists() == compute_expected_lists(events, [*catalog, unavailable])
