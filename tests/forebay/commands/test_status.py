"""Escaping of untrusted text in `forebay status` and /metrics."""

import json
import subprocess
import sys

from forebay.commands.status import _format_json, _format_text
from streams.admin.embedded_broker import find_free_port
from streams.formats.report import MAX_UNKNOWN_TYPE_NAMES, Counts
from streams.monitoring.faults import Fault
from streams.monitoring.lag import Lag
from streams.monitoring.status import Status
from streams.web.handlers.metrics import build_unknown_type_metric
from tests.streams.monitoring.reports import make_report

CONTROL_NAME = "a\x1b[2J\x9b\n\u202e"


def test_counts_and_faults_are_printed_without_control_characters():
    names = {CONTROL_NAME: 2, "wishlist": 1200}
    counts = Counts(unknown_types=1205, unknown_type_names=names, outside_catalog=7, ignored=9)
    fault = Fault("worker_problem", CONTROL_NAME, "a")
    lag = Lag(3, 0, 2, {"clicks": 3, "shop.items": 0})
    status = Status(False, CONTROL_NAME, 3, [make_report(counts=counts)], [fault], lag)
    text, document = _format_text(status), _format_json(status)
    assert text.replace("\n", "").isprintable() and document.isprintable()
    assert r'1,205 events: "wishlist" 1,200, "a\x1b[2J\x9b\n\u202e" 2, others 3' in text
    assert "7 events of items outside the catalog" in text and "9 ignored" in text
    assert "\nLag: 3 input records.\n  clicks: 3\nRouted, not yet applied: 2 batches" in text
    assert "\nFault: a" in text
    assert json.loads(document)["workers"][0]["counts"]["unknown_type_names"] == names


def test_unknown_type_labels_are_bounded_and_distinct():
    names = {"x" * 500 + "a": 1, "x" * 500 + "b": 2} | {f"\x1b{index}": 1 for index in range(200)}
    samples = build_unknown_type_metric(Counts(unknown_type_names=names)).samples
    values = {sample.labels["type"]: sample.value for sample in samples}
    assert len(values) == len(samples) == MAX_UNKNOWN_TYPE_NAMES - 1
    assert values["x" * 64] == 3 and all(label.isprintable() for label in values)


def test_json_shows_an_unreachable_kafka_as_a_fault():
    broker = f"127.0.0.1:{find_free_port()}"
    command = [sys.executable, "-m", "forebay", "status", "--json", "--broker", broker]
    result = subprocess.run(command, capture_output=True, text=True, timeout=60)
    status = json.loads(result.stdout)
    assert result.returncode == 1 and status["lag"] is None and not status["settled"]
    assert [fault["kind"] for fault in status["faults"]] == ["kafka_unavailable"]
