import pytest

from streams.monitoring.faults import find_faults
from tests.streams.monitoring.reports import make_report


def find_fault_kinds(first, second, **options):
    reports = {
        "a": make_report("a", **first),
        "b": make_report("b", **{"partitions": [2, 3]} | second),
    }
    return [(fault.kind, fault.worker) for fault in find_faults(reports, 4, 100.0, **options)]


UNOWNED = ("unowned_partitions", None)
ALL_PARTITIONS = {"partitions": [0, 1, 2, 3]}


@pytest.mark.parametrize(
    ("first", "second", "expected"),
    [
        ({}, {}, []),
        ({}, {"time": 93.5}, [("stale_report", "b")]),
        ({}, {"time": 90}, [UNOWNED, ("silent_worker", "b")]),
        ({}, {"time": 90, "state": "stopped"}, [UNOWNED]),
        ({}, {"state": "restoring"}, [UNOWNED]),
        ({"generation": 2}, {}, [UNOWNED]),
        ({}, {"problem": "no registry"}, [("worker_problem", "b")]),
        ({}, {"settings": "other"}, [("settings_differ", None)]),
        ({}, {"inputs": ["clicks"]}, [("settings_differ", None)]),
        (ALL_PARTITIONS, {"time": 90, "partitions": []}, [("silent_worker", "b")]),
        (ALL_PARTITIONS | {"generation": 2}, {"time": 90, "partitions": []}, []),
        (ALL_PARTITIONS, {"time": 90, "generation": 9}, []),
        (ALL_PARTITIONS | {"time": 80}, {"time": 10}, [UNOWNED, ("silent_worker", "a")]),
    ],
)
def test_each_fault_is_found_and_a_replaced_worker_is_not_a_fault(first, second, expected):
    assert find_fault_kinds(first, second) == expected


def test_no_worker_fault_is_reported_while_kafka_is_unavailable():
    kinds = find_fault_kinds({"time": 50}, {"time": 50}, kafka_error="timeout")
    assert kinds == [("kafka_unavailable", None)]
