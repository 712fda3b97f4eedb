"""Real Apache Kafka on loopback, from Maven's jars: for tests, benchmarks and `make kafka`.

Needs Java 25 and Maven. `python -m tests.brokers.apache` runs one node in the foreground.
"""

import argparse
import hashlib
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack, suppress
from pathlib import Path

from models.errors import ForebayError
from streams.admin.embedded_broker import HOST, find_free_port
from streams.kafka.connection import Connection
from streams.runtime.child_process import run_child_process

POM = Path(__file__).with_name("pom.xml")
CACHE_DIRECTORY = Path(__file__).parents[2] / ".cache" / "kafka"
CLUSTER_ID = "Rm9yZWJheS1sb2NhbC0wMQ"
STARTUP_TIMEOUT_SECONDS = 120

# The C1 compiler alone starts faster and uses less memory. Benchmarks need the optimizing compiler.
FAST_STARTUP_JVM_OPTIONS = ("-Xmx512m", "-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1")
OPTIMIZING_JVM_OPTIONS = ("-Xmx1g", "-XX:+UseSerialGC")

TEST_BROKER_PROPERTIES = {
    "group.initial.rebalance.delay.ms": 0,
    "group.min.session.timeout.ms": 1000,
    "offsets.topic.num.partitions": 2,
    "transaction.state.log.num.partitions": 2,
    "log.cleaner.backoff.ms": 500,
    "log.cleaner.dedupe.buffer.size": 2**24,
    "log.index.size.max.bytes": 2**20,
    "log.initial.task.delay.ms": 1000,
    "log.retention.check.interval.ms": 1000,
    # A killed node is fenced, and can register again, after this session timeout.
    "broker.heartbeat.interval.ms": 500,
    "broker.session.timeout.ms": 4000,
}


def resolve_classpath():
    """Return the classpath of Kafka's jars, cached for each version of the POM."""
    for program in ("java", "mvn"):
        if not shutil.which(program):
            raise ForebayError(f"Apache Kafka needs Java 25 and Maven; `{program}` is not on PATH")
    cached = CACHE_DIRECTORY / f"{hashlib.sha256(POM.read_bytes()).hexdigest()[:16]}.classpath"
    if not cached.exists() or not all(Path(jar).exists() for jar in cached.read_text().split(":")):
        CACHE_DIRECTORY.mkdir(parents=True, exist_ok=True)
        goal = "org.apache.maven.plugins:maven-dependency-plugin:3.11.0:build-classpath"
        command = ["mvn", "-B", "-q", "-f", POM, goal, f"-Dmdep.outputFile={cached}"]
        subprocess.run(command, stdout=2, check=True)
    return cached.read_text()


class Node:
    """One broker, which is also a controller. It keeps its ports and data across restarts."""

    def __init__(self, node_id, directory, port, java_command):
        self.node_id = node_id
        self.directory = directory
        self.address = f"{HOST}:{find_free_port(port)}"
        self.controller_address = f"{HOST}:{find_free_port()}"
        self.process = None
        self._java_command = java_command
        self._exit_stack = ExitStack()

    def read_log(self):
        return (self.directory / "log").read_text(errors="replace")

    def configure(self, properties, listeners):
        self.directory.mkdir(parents=True, exist_ok=True)
        advertised_listeners = ",".join([f"PLAINTEXT://{self.address}", *listeners])
        properties = {
            "node.id": self.node_id,
            "log.dirs": self.directory / "data",
            "listeners": f"{advertised_listeners},CONTROLLER://{self.controller_address}",
            "advertised.listeners": advertised_listeners,
            **properties,
        }
        lines = [f"{key}={value}\n" for key, value in properties.items()]
        (self.directory / "server.properties").write_text("".join(lines))

    def launch(self, format_options=()):
        """Start the JVM, without waiting for it."""
        config_path = str(self.directory / "server.properties")
        with (self.directory / "log").open("ab") as log:
            if not (self.directory / "data" / "meta.properties").exists():
                tool = ["kafka.tools.StorageTool", "format", "-t", CLUSTER_ID, "-c", config_path]
                command = [*self._java_command, *tool, *format_options]
                if subprocess.run(command, stdout=log, stderr=log, check=False).returncode:
                    raise ForebayError(
                        f"Kafka could not format {self.directory}:\n{self.read_log()[-3000:]}"
                    )
            server = run_child_process(
                [*self._java_command, "kafka.Kafka", config_path], 10, stdout=log, stderr=log
            )
            self.process = self._exit_stack.enter_context(server)

    def wait_until_serving(self, broker_count=1):
        deadline = time.monotonic() + STARTUP_TIMEOUT_SECONDS
        while self.process.poll() is None and time.monotonic() < deadline:
            with suppress(ForebayError):
                admin = Connection(self.address).connect_admin(timeout_seconds=0.5)
                brokers = admin.list_topics().brokers
                if self.node_id in brokers and len(brokers) >= broker_count:
                    return
            time.sleep(0.1)
        raise ForebayError(f"Kafka did not start on {self.address}:\n{self.read_log()[-3000:]}")

    def start(self):
        self.launch()
        self.wait_until_serving()

    def stop(self):
        """Shut down gracefully."""
        self._exit_stack.close()

    def kill(self):
        if self.process:
            self.process.kill()
        self._exit_stack.close()


class ApacheKafka:
    """A cluster, as a context manager. `nodes[i]` can be stopped, killed and started individually.

    `listeners` are added to a single node's PLAINTEXT one, as `NAME://HOST:PORT`.
    `format_options` go to `kafka-storage format`, such as `--add-scram`.
    """

    def __init__(
        self,
        directory,
        node_count=1,
        *,
        port=0,
        properties=(),
        listeners=(),
        format_options=(),
        jvm_options=None,
    ):
        log_level = "-Dorg.slf4j.simpleLogger.defaultLogLevel=warn"
        jvm_options = jvm_options or FAST_STARTUP_JVM_OPTIONS
        java_command = ["java", *jvm_options, log_level, "-cp", resolve_classpath()]
        directory = Path(directory).absolute()
        self.nodes = [
            Node(node_id, directory / f"node-{node_id}", port and port + node_id, java_command)
            for node_id in range(node_count)
        ]
        self.address = ",".join(node.address for node in self.nodes)
        self._format_options = format_options
        voters = ",".join(f"{node.node_id}@{node.controller_address}" for node in self.nodes)
        cluster_properties = {
            "process.roles": "broker,controller",
            "controller.listener.names": "CONTROLLER",
            "controller.quorum.voters": voters,
            "offsets.topic.replication.factor": min(node_count, 3),
            "transaction.state.log.replication.factor": min(node_count, 3),
            "transaction.state.log.min.isr": 2 if node_count >= 3 else 1,
        }
        for node in self.nodes:
            node.configure(
                TEST_BROKER_PROPERTIES | cluster_properties | dict(properties), listeners
            )

    def start(self):
        """Start every stopped node, and wait until all nodes accept requests."""
        for node in self.nodes:
            if node.process is None or node.process.poll() is not None:
                node.launch(self._format_options)
        for node in self.nodes:
            node.wait_until_serving(len(self.nodes))

    def stop(self):
        # Signal every node first: a controlled shutdown blocks once the quorum is lost.
        for node in self.nodes:
            node.process.terminate()
        for node in self.nodes:
            node.stop()

    def kill(self):
        for node in self.nodes:
            node.kill()

    def restart(self):
        self.stop()
        self.start()

    def __enter__(self):
        try:
            self.start()
        except BaseException:
            self.kill()
            raise
        return self

    def __exit__(self, *_):
        self.kill()


def main():
    parser = argparse.ArgumentParser(description="Run Apache Kafka on loopback until Ctrl-C.")
    parser.add_argument("--port", type=int, default=9092)
    parser.add_argument("--data-dir", help="Keep the topics here, not in a temporary directory.")
    args = parser.parse_args()
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with (
        tempfile.TemporaryDirectory(prefix="kafka-") as temp_directory,
        ApacheKafka(
            args.data_dir or temp_directory, port=args.port, jvm_options=OPTIMIZING_JVM_OPTIONS
        ) as kafka,
    ):
        print(f"Apache Kafka is at {kafka.address}. Ctrl-C stops it.", flush=True)
        with suppress(KeyboardInterrupt):
            kafka.nodes[0].process.wait()
            raise ForebayError(f"Kafka stopped:\n{kafka.nodes[0].read_log()[-3000:]}")
        kafka.stop()


if __name__ == "__main__":
    try:
        main()
    except ForebayError as error:
        sys.exit(str(error))
