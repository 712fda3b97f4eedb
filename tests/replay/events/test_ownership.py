"""Shared anonymous ids in files, and in the columns that `evaluate` reads."""

import json
from collections import defaultdict

import pytest

from replay.datasets.reader import open_dataset
from tests.replay.reading import read_content, write_file


def make_view(user, item):
    return {"user": user, "item": item}


def make_merge(user, source="X"):
    return {"user": user, "type": "merge", "from": source}


def make_forget(user, anonymous_id=None):
    return {"user": user, "type": "forget", "anonymous_id": anonymous_id}


LINKED = [make_view("X", "1"), make_merge("A"), make_view("X", "2"), make_view("B", "b")]
SHARED = [*LINKED, make_merge("B"), make_view("X", "3")]
CASES = {
    "repeated merge": ([*LINKED, make_merge("A"), make_view("X", "3")], {"A": "123", "B": "b"}),
    "second account": (SHARED, {"A": "12", "B": "b", "X": "3"}),
    "merge when shared": (
        [*SHARED, make_merge("A"), make_merge("C")],
        {"A": "12", "B": "b", "X": "3"},
    ),
    "forget first account": ([*SHARED, make_forget("A")], {"B": "b"}),
    "forget second account": ([*SHARED, make_forget("B")], {"A": "12"}),
    "forget third account": ([*SHARED, make_merge("C"), make_forget("C")], {"A": "12", "B": "b"}),
    "forget linked id": ([*LINKED, make_forget("X")], {"B": "b"}),
    "forget shared id": ([*SHARED, make_forget("X")], {"A": "12", "B": "b"}),
    "forget with foreign id": (
        [*LINKED, make_forget("B", "X"), make_view("X", "3"), make_merge("A")],
        {"A": "12", "X": "3"},
    ),
    "forget with own id": (
        [*LINKED, make_forget("A", "X"), make_view("X", "3"), make_merge("B")],
        {"B": "b3"},
    ),
    "forget with unlinked id": (
        [make_view("X", "1"), make_view("A", "a"), make_forget("B", "X")],
        {"A": "a"},
    ),
    "shared after erasure": (
        [*SHARED, make_forget("A"), make_forget("B"), make_view("X", "4"), make_merge("C")],
        {"X": "4"},
    ),
}


@pytest.mark.parametrize(("events", "expected"), CASES.values(), ids=CASES)
def test_columns_follow_the_rules_for_shared_ids(tmp_path, events, expected):
    lines = [json.dumps(event | {"time": time}) for time, event in enumerate(events, 1)]
    with open_dataset(write_file(tmp_path / "events", "\n".join(lines))) as dataset:
        columns = dataset.load_columns()
    histories = defaultdict(str)
    for user, item in zip(columns.user_indices, columns.item_indices, strict=True):
        histories[columns.user_ids[user]] += columns.item_ids[item]
    assert histories == expected


def read_rows(directory, option, rows):
    names = ("account", "browser", "item", "type")
    documents = [dict(zip(names, row, strict=True), time=time) for time, row in enumerate(rows, 1)]
    content = "\n".join(map(json.dumps, documents))
    return read_content(directory, content, option, "account", option, "browser").events


user_options = pytest.mark.parametrize("option", ["--user-column", "--user-field"])


@user_options
def test_a_forget_with_two_users_carries_the_anonymous_id(tmp_path, option):
    events = read_rows(tmp_path, option, [("B", "X", None, "Forget"), (None, "Y", None, "forget")])
    assert events == [
        {"user": "B", "time": 1, "type": "forget", "anonymous_id": "X"},
        {"user": "Y", "time": 2, "type": "forget"},
    ]


@user_options
def test_an_ignored_event_with_two_users_produces_a_merge(tmp_path, option):
    events = read_rows(tmp_path, option, [(None, "X", "i", "view"), ("A", "X", "i", "impression")])
    assert events[1:] == [make_merge("A") | {"time": 2}]


@user_options
def test_a_merge_repeated_after_an_erasure_is_kept(tmp_path, option):
    login = ("A", "X", "i", "view")
    rows = [(None, "X", "i", "view"), login, ("A", None, None, "forget"), login]
    events = read_rows(tmp_path, option, rows)
    assert [event["time"] for event in events if event["type"] == "merge"] == [2, 4]
