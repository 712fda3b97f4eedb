"""docker-compose.yml without Docker: its own commands and settings, run on loopback."""

import json
import os
import re
import shlex
import subprocess
import sys
import tomllib
from contextlib import ExitStack
from pathlib import Path

import pytest
import yaml

from streams.admin.embedded_broker import HOST, find_free_port
from streams.runtime.child_process import run_child_process
from tests.brokers.apache import FAST_STARTUP_JVM_OPTIONS, Node, resolve_classpath
from tests.pipeline.cluster import WorkerProcess, wait_until

COMPOSE = (Path(__file__).parents[2] / "docker-compose.yml").read_text()
WORKERS = ("worker-1", "worker-2")


def test_every_published_port_is_on_loopback():
    services = yaml.safe_load(COMPOSE)["services"].values()
    published = [port for service in services for port in service.get("ports", ())]
    assert len(published) == 3
    assert all(port.startswith(f"{HOST}:") for port in published)


class ComposeStack(ExitStack):
    """The services, with a local port or directory for each address or path in a container."""

    def __init__(self, directory):
        super().__init__()
        self.directory = directory
        self.ports = {port: find_free_port() for port in ("9092", "19092", "19093", *WORKERS)}

    def get_service(self, name):
        text = COMPOSE.replace("/etc/forebay", str(self.directory))
        text = text.replace("/var/lib", str(self.directory / name))
        text = re.sub(r"(?<=://)(?=:)|kafka(?=:19092)|worker-\d(?=:8080)|0\.0\.0\.0", HOST, text)
        ports = self.ports | {"8080": self.ports.get(name)}
        text = re.sub(r"\b(9092|19092|19093|8080)\b", lambda match: str(ports[match[0]]), text)
        return yaml.safe_load(text)["services"][name]

    def get_environment(self, name):
        path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
        return os.environ | self.get_service(name)["environment"] | {"PATH": path}

    def get_command(self, name, arguments=None):
        service = self.get_service(name)
        arguments = arguments or service["command"]
        entrypoint = service.get("entrypoint", ["forebay"])
        return [*entrypoint, *(shlex.split(arguments) if isinstance(arguments, str) else arguments)]

    def run_service(self, name, arguments=None):
        return subprocess.check_output(
            self.get_command(name, arguments), env=self.get_environment(name)
        )

    def start_kafka(self):
        java = ["java", *FAST_STARTUP_JVM_OPTIONS, "-cp", resolve_classpath()]
        node = Node(1, self.directory / "kafka", self.ports["9092"], java)
        variables = self.get_service("kafka")["environment"].items()
        node.configure({key[6:].lower().replace("_", "."): value for key, value in variables}, ())
        self.callback(node.kill)
        node.start()

    def start_worker(self, name):
        log_path = self.directory / f"{name}.log"
        with log_path.open("w") as output:
            process = run_child_process(
                self.get_command(name), 0, env=self.get_environment(name), stderr=output
            )
            return WorkerProcess(self.enter_context(process), self.ports[name], None, log_path)

    def is_healthy(self, name):
        command = self.get_service(name)["healthcheck"]["test"][1:]
        return not subprocess.run(
            command, env=self.get_environment(name), capture_output=True
        ).returncode


@pytest.mark.long
def test_the_services_work_together(tmp_path):
    with ComposeStack(tmp_path) as stack:
        stack.run_service("tokens")
        tokens = tomllib.loads((tmp_path / "forebay.toml").read_text())
        stack.run_service("tokens")
        assert tomllib.loads((tmp_path / "forebay.toml").read_text()) == tokens
        assert not stack.is_healthy("worker-1")

        stack.start_kafka()
        workers = [stack.start_worker(name) for name in WORKERS]
        for name, worker in zip(WORKERS, workers, strict=True):
            worker.wait_until_ready()
            wait_until(lambda name=name: stack.is_healthy(name))
        stack.run_service("replay")
        status = json.loads(stack.run_service("replay", "status --wait --timeout 120 --json"))
        assert [len(worker["partitions"]) for worker in status["workers"]] == [2, 2]

        stack.run_service("replay", ["export", tmp_path / "lists.jsonl"])
        published = json.loads((tmp_path / "lists.jsonl").read_text().splitlines()[0])
        route = f"/v1/users/{published['user']}/recommendations"
        for worker in workers:
            assert worker.get(route)[0] == 401
            _, served = worker.get(route, {"Authorization": f"Bearer {tokens['storefront_token']}"})
            assert [e["item"] for e in served["items"]] == [e["item"] for e in published["items"]]
