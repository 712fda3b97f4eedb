import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from forebay.commands import parse_settings
from streams.config.worker import WorkerConfig
from streams.messages.decoder import EventDecoder
from tests.pipeline.cluster import DEFAULT_TIMEOUT_SECONDS
from tests.pipeline.manual import read_example
from tests.streams.messages.batches import decode_records


def run_example(cluster, interpreter, label):
    connection = cluster.connection
    code = read_example(label).replace("127.0.0.1:9092", connection.broker)
    code = re.sub(r"\bforebay\.", f"{connection.name}.", code)
    code = code.replace('"shop"', f'"shop-{connection.name}"')
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    environment = os.environ | {"FOREBAY_NAME": connection.name, "PATH": path}
    return subprocess.check_output(
        [*interpreter, code], env=environment, text=True, timeout=DEFAULT_TIMEOUT_SECONDS
    )


def load_example_config(label, directory):
    (directory / "forebay.toml").write_text(read_example(f"toml {label}"))
    argv = ["--config", str(directory / "forebay.toml")]
    return parse_settings([WorkerConfig], argv).build_config(WorkerConfig)


@pytest.mark.skipif(not shutil.which("kcat"), reason="kcat is not installed")
def test_the_kcat_example(cluster):
    cluster.start()
    output = run_example(cluster, ["sh", "-ec"], "sh kcat")
    messages = [json.loads(line) for line in output.splitlines() if line.startswith("{")]
    latest_list = [message for message in messages if message["user"] == "bob"][-1]
    assert [entry["item"] for entry in latest_list["items"]] == ["teapot"]
    assert cluster.read_messages("rejected") == []


def test_the_python_example(cluster):
    cluster.start()
    assert "stove" in run_example(cluster, [sys.executable, "-c"], "python")


def test_the_settings_examples(tmp_path):
    decoder = EventDecoder(load_example_config("types", tmp_path).input)
    events = [
        {"user": "u", "item": "i", "type": event_type}
        for event_type in ("purchase", None, "wishlist")
    ]
    decoded = decode_records(*events, decoder=decoder)
    assert (decoded.weights.tolist(), decoded.flags.tolist()) == ([5, 1, 2], [0, 0, 0])
    assert load_example_config("registry", tmp_path).input.registry.registry_username == "api-key"
    assert load_example_config("security", tmp_path).connection.security_protocol == "SASL_SSL"
