"""replay, catalog, export and tail, on a real broker."""

import csv
import json
import subprocess
import sys
import time
from contextlib import closing

import duckdb
import pytest
from confluent_kafka import Producer

from forebay import cli
from models.catalog.item import Item
from models.errors import ForebayError
from models.placement import Placement
from replay.datasets.reader import open_dataset
from replay.kafka import producer
from replay.kafka.tail import tail_lists
from replay.kafka.topic_reader import format_sample_lists
from streams.catalog import reader
from streams.formats.catalog import encode_catalog_entry
from streams.formats.partitioning import get_partition
from streams.kafka.consumer import read_to_end
from streams.kafka.producer import produce_messages
from streams.kafka.topics import TopicsConfig, ensure_topics
from streams.placements.store import read_placements, write_placements
from tests.replay.reading import write_file

EVENTS = "user,item,time\nann,1,20\nbob,2,10\nann,3,30\n"


@pytest.fixture
def run_forebay(connection, monkeypatch):
    def run_command(*arguments):
        flags = ["--broker", connection.broker, "--name", connection.name]
        monkeypatch.setattr("sys.argv", ["forebay", *map(str, arguments), *flags])
        cli.main()

    return run_command


@pytest.fixture
def publish_list(connection):
    """Produce a list of `items` as a worker does, or a tombstone if `items` is None."""
    partition_count = ensure_topics(connection.connect_admin(), connection, TopicsConfig())
    list_producer = Producer(connection.get_confluent_config())

    def produce_list(key, items, topic_suffix="recommendations"):
        value = None if items is None else json.dumps(make_list_message(key, items))
        partition_id = get_partition(key, partition_count)
        list_producer.produce(
            connection.get_topic(topic_suffix), value, key, partition=partition_id
        )
        assert list_producer.flush(30) == 0

    return produce_list


def read_catalog(connection):
    return {i: item._replace(added_time=0) for i, item in reader.read_catalog(connection).items()}


def make_list_message(user, items):
    entries = [
        {"item": i, "score": 1 / n, "source": "ibcf", "because": None}
        for n, i in enumerate(items, 1)
    ]
    return {"user": user, "items": entries, "as_of": 1700000000.5}


def read_sent_events(connection):
    batches = read_to_end(connection, connection.get_topic("interactions"))
    events = [json.loads(record.value()) for batch in batches for record in batch]
    return sorted(events, key=lambda event: event["time"])


def test_replay_sends_what_it_prints_before_any_worker_has_run(
    tmp_path, connection, run_forebay, capsysbinary
):
    events, catalog = (
        write_file(tmp_path / "e", EVENTS),
        write_file(tmp_path / "c", "item,title\n1,Mug\n"),
    )
    run_forebay("replay", events, "--catalog", catalog, "--print")
    printed = [json.loads(line) for line in capsysbinary.readouterr().out.splitlines()]
    assert [event["item"] for event in printed] == ["2", "1", "3"]
    run_forebay("replay", events, "--catalog", catalog)
    assert read_sent_events(connection) == printed
    assert read_catalog(connection) == {"1": Item("Mug")}


def test_event_file_titles_do_not_overwrite_the_catalog(tmp_path, connection, run_forebay):
    run_forebay("catalog", write_file(tmp_path / "c", "item,title,available\n1,Mug,no\n"))
    run_forebay("replay", write_file(tmp_path / "e", "user,item,title\nu,1,MUG (OLD)\nu,2,Jug\n"))
    assert read_catalog(connection) == {
        "1": Item("Mug", available=False),
        "2": Item("Jug", inferred=True),
    }


KITCHEN = (("Kitchen",),)
WITHDRAWN_MUG = Item("Mug", KITCHEN, available=False)


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        ("item,price\n1,9.5\n", WITHDRAWN_MUG._replace(attributes={"price": 9.5})),
        ("item,title,category,available\n1,,,\n", WITHDRAWN_MUG),
        ("item,title\n1,Cup\n", WITHDRAWN_MUG._replace(title="Cup")),
        ("item,available\n1,yes\n", WITHDRAWN_MUG._replace(available=True)),
        (
            "item,brand,category\n1,Acme,Gifts\n",
            WITHDRAWN_MUG._replace(categories=(("Gifts",),), attributes={"brand": "Acme"}),
        ),
    ],
)
@pytest.mark.parametrize("command", ["catalog", "replay"])
def test_a_file_updates_only_the_fields_that_it_contains(
    tmp_path, connection, run_forebay, command, content, expected
):
    run_forebay(
        "catalog", write_file(tmp_path / "all", "item,title,category,available\n1,Mug,Kitchen,no\n")
    )
    events = write_file(tmp_path / "e", "user,item,title,category\nu,1,OLD,Old\n")
    arguments = [events, "--catalog"] if command == "replay" else []
    run_forebay(command, *arguments, write_file(tmp_path / "update", content))
    assert read_catalog(connection) == {"1": expected}


def test_an_entry_is_inferred_until_a_catalog_lists_it(tmp_path, connection, run_forebay):
    rows = "u,1,Mug\nu,2,Jug\nu,3,Pan\nu,POST,POSTAGE\n"
    events = write_file(tmp_path / "e", "user,item,title\n" + rows)
    run_forebay("replay", events)
    run_forebay(
        "catalog", write_file(tmp_path / "prices", "item,price,available\n1,3,yes\n4,5,yes\n")
    )
    run_forebay("catalog", write_file(tmp_path / "stock", "item,available\n2,no\n"))
    run_forebay("replay", events)
    assert read_catalog(connection) == {
        "1": Item("Mug", attributes={"price": 3}),
        "2": Item("Jug", available=False, inferred=True),
        "3": Item("Pan", inferred=True),
        "4": Item(attributes={"price": 5}),
        "POST": Item("POSTAGE", available=False, inferred=True),
    }


def test_a_tree_of_items_replaces_their_categories(tmp_path, connection, run_forebay):
    run_forebay(
        "catalog", write_file(tmp_path / "all", "item,title,category,available\n1,Mug,Kitchen,no\n")
    )
    run_forebay("catalog", write_file(tmp_path / "tree", "child,parent\n1,Gifts\n"))
    assert read_catalog(connection) == {"1": WITHDRAWN_MUG._replace(categories=(("Gifts",),))}


def test_print_shows_whole_entries(tmp_path, run_forebay, capsysbinary):
    run_forebay("catalog", write_file(tmp_path / "c", "item,brand\n1,Acme\n"), "--print")
    expected = {"item": "1", "title": "Acme (1)", "categories": [], "available": True}
    assert json.loads(capsysbinary.readouterr().out) == expected | {"attributes": {"brand": "Acme"}}


def test_replace_restores_an_item_only_by_an_available_column(
    tmp_path, connection, run_forebay, capsys
):
    run_forebay("catalog", write_file(tmp_path / "old", "item,title,available\n1,Mug,no\n"))
    run_forebay("catalog", write_file(tmp_path / "titles", "item,title\n1,Cup\n"), "--replace")
    assert "1 of the file's items stay withdrawn" in capsys.readouterr().err
    assert read_catalog(connection) == {"1": Item("Cup", available=False)}
    run_forebay("catalog", write_file(tmp_path / "stock", "item,available\n1,yes\n"), "--replace")
    assert "stay withdrawn" not in capsys.readouterr().err
    assert read_catalog(connection) == {"1": Item("Cup")}


def test_print_reads_a_pipe_and_needs_no_broker():
    command = [sys.executable, "-m", "forebay", "replay", "-", "--print"]
    result = subprocess.run(command, input=EVENTS, capture_output=True, text=True, check=True)
    assert json.loads(result.stdout.splitlines()[0]) == {
        "user": "bob",
        "item": "2",
        "time": 10,
        "seq": 2,
    }
    assert "3 events" in result.stderr


def test_a_full_producer_queue_loses_no_events(tmp_path, connection, run_forebay, monkeypatch):
    monkeypatch.setitem(producer.BULK_PRODUCER_CONFIG, "queue.buffering.max.messages", 50)
    run_forebay(
        "replay",
        write_file(
            tmp_path / "e", "user,item,time\n" + "".join(f"u{n},i,{n}\n" for n in range(300))
        ),
    )
    assert [event["time"] for event in read_sent_events(connection)] == list(range(300))


def test_a_failed_delivery_raises(tmp_path, connection, monkeypatch):
    monkeypatch.setitem(producer.BULK_PRODUCER_CONFIG, "delivery.timeout.ms", 100)
    monkeypatch.setitem(producer.BULK_PRODUCER_CONFIG, "bootstrap.servers", "")
    with (
        open_dataset(write_file(tmp_path / "e", EVENTS)) as dataset,
        pytest.raises(ForebayError, match=r"did not take every message.*timed out"),
    ):
        producer.send_dataset(dataset, connection)


def test_rate_limits_the_event_batches(tmp_path, monkeypatch):
    clock = [100.0]
    monkeypatch.setattr(time, "monotonic", lambda: clock[0])
    monkeypatch.setattr(time, "sleep", lambda seconds: clock.append(clock.pop() + seconds))
    with open_dataset(write_file(tmp_path / "e", EVENTS)) as dataset:
        assert [clock[0] for _ in producer.iter_event_batches(dataset, rate=2)] == [100, 100.5, 101]


def test_replace_withdraws_items_missing_from_the_file(
    tmp_path, connection, run_forebay, publish_list
):
    run_forebay("catalog", write_file(tmp_path / "old", "item,title\n1,Mug\n2,Jug\n"))
    publish_list("uncatalogued", [], topic_suffix="similar-items")
    with pytest.raises(SystemExit, match="nothing was sent"):
        run_forebay(
            "catalog", write_file(tmp_path / "bad", "item,title\n1,Cup\n2,Jug,big\n"), "--replace"
        )
    assert read_catalog(connection) == {"1": Item("Mug"), "2": Item("Jug")}
    run_forebay("catalog", write_file(tmp_path / "new", "item,title\n1,Cup\n"), "--replace")
    assert read_catalog(connection) == {
        "1": Item("Cup"),
        "2": Item("Jug", available=False),
        "uncatalogued": Item(available=False),
    }


def test_export_contains_each_users_latest_list(tmp_path, connection, run_forebay, publish_list):
    producer.send_items({"1": Item("Mug, “tall”"), "2": Item("=1+1")}, connection)
    for user, items in [("bob", ["9"]), ("gone", ["1"]), ("bob", ["2", "1"]), ("gone", None)]:
        publish_list(user, items)
    publish_list("007", ["-5", "@x"])
    for suffix in ("jsonl", "csv", "parquet"):
        run_forebay("export", tmp_path / f"lists.{suffix}")

    lines = (tmp_path / "lists.jsonl").read_text().splitlines()
    assert list(map(json.loads, lines)) == [
        make_list_message("007", ["-5", "@x"]),
        make_list_message("bob", ["2", "1"]),
    ]
    assert duckdb.sql(f"FROM '{tmp_path}/lists.parquet'").fetchall() == [
        ("007", 1, "-5", None, 1.0),
        ("007", 2, "@x", None, 0.5),
        ("bob", 1, "2", "=1+1", 1.0),
        ("bob", 2, "1", "Mug, “tall”", 0.5),
    ]
    assert list(csv.reader((tmp_path / "lists.csv").read_text("utf-8").splitlines())) == [
        ["user", "rank", "item", "title", "score"],
        ["007", "1", "-5", "", "1.0"],
        ["007", "2", "'@x", "", "0.5"],
        ["bob", "1", "2", "'=1+1", "1.0"],
        ["bob", "2", "1", "Mug, “tall”", "0.5"],
    ]
    assert len(list(tmp_path.iterdir())) == 3


def test_export_filters_by_a_users_file(tmp_path, run_forebay, publish_list, capsys):
    for user in ("007", "7", "a,b"):
        publish_list(user, ["1"])
    for content in ('007\r\n\r\n"a,b"\r\nnobody', 'email,Customer ID\nx,007\ny,"a,b"\nz,nobody'):
        run_forebay(
            "export", tmp_path / "out.jsonl", "--users", write_file(tmp_path / "users", content)
        )
        lines = (tmp_path / "out.jsonl").read_text().splitlines()
        assert [json.loads(line)["user"] for line in lines] == ["007", "a,b"]
        assert "1 of the 3 users" in capsys.readouterr().err


def test_export_with_no_lists_has_only_a_header(tmp_path, run_forebay, publish_list):
    run_forebay("export", tmp_path / "out.csv")
    assert next(csv.reader((tmp_path / "out.csv").read_text().splitlines()))[0] == "user"


def test_a_failed_export_keeps_the_existing_file(tmp_path, run_forebay):
    old_path = write_file(tmp_path / "out.csv", "yesterday")
    for output_path, error_pattern in [
        (old_path, "no topic"),
        ("a.txt", "must end in"),
        (old_path / "a.csv", "cannot write"),
    ]:
        with pytest.raises(SystemExit, match=error_pattern):
            run_forebay("export", output_path)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["yesterday"]


@pytest.mark.kafka
def test_export_ignores_an_aborted_list(tmp_path, connection, run_forebay, publish_list):
    publish_list("ann", ["kept"])
    list_producer = Producer(
        connection.get_confluent_config() | {"transactional.id": connection.name}
    )
    list_producer.init_transactions(60)
    list_producer.begin_transaction()
    list_producer.produce(
        connection.get_topic("recommendations"), json.dumps(make_list_message("bob", ["x"])), "bob"
    )
    list_producer.flush(30)
    list_producer.abort_transaction(30)
    run_forebay("export", tmp_path / "out.jsonl")
    assert json.loads((tmp_path / "out.jsonl").read_text()) == make_list_message("ann", ["kept"])


def test_tail_yields_the_current_list_and_then_updates(connection, publish_list):
    produce_messages(
        connection,
        connection.get_topic("catalog"),
        [("2", encode_catalog_entry(Item("Jug\x1b[2J")))],
    )
    for user, items in [("ann", ["1"]), ("ann", ["2"]), ("bob", ["1"])]:
        publish_list(user, items)
    with closing(tail_lists(connection, "ann", as_json=False)) as outputs:
        assert (
            next(outputs)
            == "User ann, as of 2023-11-14 22:13:20 UTC\n   1. Jug�[2J   1.000  ibcf\n"
        )
        publish_list("bob", ["2"])
        publish_list("ann", ["3"])
        assert "1. 3 " in next(outputs)
        publish_list("ann", None)
        assert next(outputs) == "User ann was erased\n"


def test_tail_as_json_yields_each_message_once(connection, publish_list):
    publish_list("ann", ["1"])
    with closing(tail_lists(connection, None, as_json=True)) as outputs:
        assert json.loads(next(outputs)) == make_list_message("ann", ["1"])
        publish_list("bob", ["2"])
        assert json.loads(next(outputs)) == make_list_message("bob", ["2"])


def test_sample_lists_have_titles(connection, publish_list):
    producer.send_items({"1": Item("Tent"), "2": Item("Stove")}, connection)
    publish_list("ann", ["2"])
    lines = format_sample_lists(connection, {"ann": ["1"], "nobody": []}).splitlines()
    assert lines[1:] == ["  lately: Tent", "   1. Stove   1.000  ibcf"]


def test_a_type_conflict_with_kafka_sends_nothing(tmp_path, connection, run_forebay):
    run_forebay("catalog", write_file(tmp_path / "a", "item,price,size\n1,5,M\n2,6,L\n"))
    run_forebay("catalog", write_file(tmp_path / "b", "item,size\n1,38\n"))
    expected = read_catalog(connection)
    assert expected["1"].attributes == {"price": 5, "size": "38"}
    conflict = write_file(tmp_path / "c", "item,title,price\n1,Mug,7\n3,Jug,cheap\n")
    for arguments in (["catalog"], ["replay", write_file(tmp_path / "e", EVENTS), "--catalog"]):
        with pytest.raises(SystemExit, match=r"'price' has the type number in Kafka.*'cheap'"):
            run_forebay(*arguments, conflict)
    assert read_catalog(connection) == expected
    assert read_sent_events(connection) == []


def test_one_stores_file_keeps_the_stock_of_the_others(tmp_path, connection, run_forebay):
    rows = "item,store,qty\na,s1,1\na,s2,1\nb,s1,1\nc,s2,1\nd,s1,1\n"
    run_forebay("catalog", write_file(tmp_path / "all", rows))
    run_forebay("catalog", write_file(tmp_path / "s1", "item,store,qty\nd,s1,4\n"), "--replace")
    stock = {i: (e.attributes["stores"], e.available) for i, e in read_catalog(connection).items()}
    assert stock == {
        "a": (("s2",), True),
        "b": ((), False),
        "c": (("s2",), True),
        "d": (("s1",), True),
    }


def test_the_generated_shop_keeps_an_existing_placement(connection, run_forebay):
    write_placements(connection, {"home": Placement(n=3)})
    run_forebay("replay", "generated-shop")
    placements = read_placements(connection)
    assert placements["home"] == Placement(n=3)
    assert placements["default"].max_per == {"kind": 1}
    items = reader.read_catalog(connection).values()
    times = {
        is_new: [i.added_time for i in items if i.attributes["is_new"] is is_new]
        for is_new in (False, True)
    }
    assert max(times[False]) < min(times[True])


def test_export_and_tail_read_a_placement_with_only_its_fields(
    tmp_path, connection, run_forebay, publish_list
):
    fields = {"price": -2.5, "brand": "=1+1", "tags": ("a", "b"), "score": 7, "=new": True}
    producer.send_items({"1": Item("Mug", attributes=fields | {"margin": 0.4})}, connection)
    home = Placement(publish=True, fields=(*map(str.upper, fields), "absent"))
    write_placements(connection, {"home": home, "draft": Placement()})
    publish_list("ann", ["default-item"])
    publish_list("ann", ["1", "2"], topic_suffix="recommendations.home")
    for suffix in ("jsonl", "csv", "parquet"):
        run_forebay("export", tmp_path / f"lists.{suffix}", "--placement", "home")

    entries = json.loads((tmp_path / "lists.jsonl").read_text())["items"]
    assert [entry["attributes"] for entry in entries] == [fields | {"tags": ["a", "b"]}, {}]
    assert duckdb.sql(f"FROM '{tmp_path}/lists.parquet'").fetchall() == [
        ("ann", 1, "1", "Mug", 1.0, -2.5, "=1+1", ["a", "b"], 7.0, True, None),
        ("ann", 2, "2", None, 0.5, *[None] * 6),
    ]
    header, first, _ = csv.reader((tmp_path / "lists.csv").read_text().splitlines())
    assert list(zip(header, first, strict=True))[4:] == [
        ("score", "1.0"),
        ("price", "-2.5"),
        ("brand", "'=1+1"),
        ("tags", '["a","b"]'),
        ("attributes.score", "7"),
        ("attributes.=new", "true"),
        ("absent", ""),
    ]
    with closing(tail_lists(connection, "ann", as_json=True, placement_name="home")) as outputs:
        assert json.loads(next(outputs)) == make_list_message("ann", ["1", "2"])
    for name, error_pattern in [("draft", "publish = true"), ("hom", "unknown.*default, home")]:
        with pytest.raises(SystemExit, match=error_pattern):
            run_forebay("export", tmp_path / "lists.csv", "--placement", name)


def test_export_omits_a_field_that_the_placement_no_longer_has(
    tmp_path, connection, run_forebay, publish_list
):
    message = make_list_message("ann", ["1"])
    message["items"][0]["attributes"] = {"margin": 0.4}
    records = [("ann", json.dumps(message).encode())]
    produce_messages(connection, connection.get_topic("recommendations"), records)
    run_forebay("export", tmp_path / "out.jsonl")
    assert json.loads((tmp_path / "out.jsonl").read_text()) == make_list_message("ann", ["1"])
