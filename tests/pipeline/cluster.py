"""Real worker processes on the test broker, seen as a user would see them."""

import json
import os
import signal
import subprocess
import sys
import time
import urllib.error
import urllib.request
from contextlib import ExitStack

import pytest
from confluent_kafka import Producer

from streams.admin.embedded_broker import find_free_port
from streams.kafka.consumer import open_consumer, read_to_end
from streams.kafka.offsets import fetch_committed_offsets, fetch_offsets
from streams.kafka.topics import ensure_input_topics
from streams.monitoring.barrier import wait_until_settled
from streams.runtime.child_process import run_child_process

DEFAULT_TIMEOUT_SECONDS = 120


def wait_until(condition, timeout_seconds=DEFAULT_TIMEOUT_SECONDS):
    """The first true value of `condition()`."""
    deadline = time.monotonic() + timeout_seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "the condition never came true"
        time.sleep(0.05)
    return value


def make_patched_program(source):
    """Return the `program` for `Cluster.start` that runs `source` before the worker starts."""
    return ("-c", f"import asyncio\n{source}\nfrom forebay.cli import main\nmain()")


class WorkerProcess:
    def __init__(self, process, port, directory, log_path):
        self.process, self.data_directory, self._log_path = process, directory, log_path
        self.url = f"http://127.0.0.1:{port}"
        self.is_expected_to_run = True

    @property
    def log(self):
        return self._log_path.read_text()

    def get(self, path, headers=None):
        """(status, JSON body); (None, None) if nothing is listening."""
        request = urllib.request.Request(self.url + path, headers=headers or {})
        try:
            with urllib.request.urlopen(request, timeout=30) as response:
                return response.status, json.load(response)
        except urllib.error.HTTPError as error:
            with error:
                return error.code, json.load(error)
        except OSError:
            return None, None

    def assert_running(self):
        assert not self.is_expected_to_run or self.process.poll() is None, (
            f"the worker died:\n{self.log}"
        )

    def wait_until_ready(self):
        wait_until(lambda: self.assert_running() or self.get("/readyz")[0] == 200)
        return self

    def wait(self):
        self.is_expected_to_run = False
        return self.process.wait(DEFAULT_TIMEOUT_SECONDS)

    def stop(self):
        self.process.terminate()
        assert self.wait() == 0, self.log

    def kill(self):
        self.assert_running()
        self.process.kill()
        self.wait()

    def freeze(self):
        self.process.send_signal(signal.SIGSTOP)

    def resume(self):
        self.process.send_signal(signal.SIGCONT)


class Cluster(ExitStack):
    """One deployment. Leaving the `with` block ends its workers."""

    def __init__(self, connection, directory):
        super().__init__()
        self.connection, self.directory, self.workers = connection, directory, []
        self.flags = ["--broker", connection.broker, "--name", connection.name]

    def start(self, *flags, name="a", wait=True, env=None, program=("-m", "forebay"), **options):
        """A worker on the data directory `name`; with `wait`, once it is ready."""
        port, directory = find_free_port(), self.directory / name
        log_path = self.directory / f"{name}-{len(self.workers)}.log"
        worker_flags = [
            "--data-dir",
            str(directory),
            "--web-port",
            str(port),
            "--session-timeout",
            "6",
        ]
        command = [
            sys.executable,
            "-P",
            *program,
            "worker",
            *self.flags,
            *worker_flags,
            *map(str, flags),
        ]
        with log_path.open("w") as log:
            running = run_child_process(
                command, 0, stderr=log, env=os.environ | (env or {}), **options
            )
            self.workers.append(
                WorkerProcess(self.enter_context(running), port, directory, log_path)
            )
        return self.workers[-1].wait_until_ready() if wait else self.workers[-1]

    def get_startup_error(self, *flags, **options):
        """The last line of a worker that has to stop with an error."""
        worker = self.start(*flags, wait=False, **options)
        assert worker.wait() == 1, worker.log
        assert "Traceback" not in worker.log, worker.log
        return worker.log.splitlines()[-1]

    def run(self, command, *args, check=True):
        """Run `forebay COMMAND` against this deployment."""
        argv = [sys.executable, "-P", "-m", "forebay", command, *self.flags, *map(str, args)]
        result = subprocess.run(
            argv, capture_output=True, text=True, timeout=DEFAULT_TIMEOUT_SECONDS
        )
        assert not check or result.returncode == 0, result.stderr
        return result

    def send(self, events, key="user", topic=None, **settings):
        """Dicts go as JSON, keyed by the field `key`; anything else goes as it is, unkeyed."""
        pairs = (
            (e.get(key) and str(e[key]), json.dumps(e)) if isinstance(e, dict) else (None, e)
            for e in events
        )
        self.produce(topic or self.connection.get_topic("interactions"), pairs, **settings)

    def send_items(self, items):
        self.send(items, "item", self.connection.get_topic("items"))

    def produce(self, topic, pairs, **settings):
        ensure_input_topics(self.connection)
        errors = []
        defaults = {"enable.idempotence": True, "queue.buffering.max.messages": 0}
        reports = {"delivery.report.only.error": True, "on_delivery": lambda e, _: errors.append(e)}
        producer = Producer(self.connection.get_confluent_config() | defaults | reports | settings)
        for key, value in pairs:
            producer.produce(topic, value, key)
        assert producer.flush(DEFAULT_TIMEOUT_SECONDS) == 0 and not errors, errors

    def wait_until_settled(self, timeout_seconds=DEFAULT_TIMEOUT_SECONDS):
        def assert_workers_running(_):
            for worker in self.workers:
                worker.assert_running()

        return wait_until_settled(self.connection, timeout_seconds, assert_workers_running)

    def count_committed(self, suffix):
        """How many records of a topic the workers have committed."""
        ends = fetch_offsets(self.connection.connect_admin(), [self.connection.get_topic(suffix)])
        with open_consumer(self.connection) as consumer:
            return sum(
                sum(offsets.values())
                for offsets in fetch_committed_offsets(consumer, ends).values()
            )

    def read_messages(self, suffix):
        """Every committed (key, value) of a topic, in order of partition and offset."""
        batches = read_to_end(self.connection, self.connection.get_topic(suffix))
        messages = sorted((m for batch in batches for m in batch), key=lambda m: m.partition())
        return [(message.key(), message.value()) for message in messages]

    def read_table(self, suffix):
        """What compaction would leave of a topic."""
        return {
            key: value
            for key, value in dict(self.read_messages(suffix)).items()
            if value is not None
        }

    def read_lists(self, suffix="recommendations"):
        return {key.decode(): json.loads(value) for key, value in self.read_table(suffix).items()}

    def read_list_items(self, user):
        return [entry["item"] for entry in self.read_lists()[user]["items"]]

    def read_settled_lists(self):
        """The settled lists of both kinds, to compare with `compute_expected_lists`."""
        self.wait_until_settled()
        return self.read_lists(), self.read_lists("similar-items")


@pytest.fixture
def cluster(connection, tmp_path):
    with Cluster(connection, tmp_path) as running:
        yield running
