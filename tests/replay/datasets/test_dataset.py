import subprocess
import sys

import duckdb
import numpy as np

from replay.config import ReaderConfig
from replay.datasets.reader import open_dataset
from tests.replay.reading import write_file


def get_rows(columns):
    return [
        (columns.user_ids[user], columns.item_ids[item], time, seq, columns.type_names[type_index])
        for user, item, time, seq, type_index in zip(
            columns.user_indices,
            columns.item_indices,
            columns.times,
            columns.seqs,
            columns.type_indices,
            strict=True,
        )
    ]


def test_columns_are_in_time_order(tmp_path):
    path = write_file(tmp_path / "events", "user,item,time,type\nb,y,9,\na,x,5,cart\nb,x,5,view\n")
    with open_dataset(path) as dataset:
        columns = dataset.load_columns()
    assert get_rows(columns) == [
        ("a", "x", 5, 2, "cart"),
        ("b", "x", 5, 3, "view"),
        ("b", "y", 9, 1, "none"),
    ]
    assert columns.user_indices.dtype == columns.item_indices.dtype == np.int32


def test_columns_have_forgets_and_merges_applied(tmp_path):
    rows = ["v,a,1,,", "ann,,2,merge,v", "v,b,3,,", "w,c,4,,", "bob,,5,merge,w", "bob,,6,forget,"]
    rows += ["bob,d,6,,", "w,f,6,,", "bob,e,7,,", "bob,,8,merge,v"]
    path = write_file(tmp_path / "events", "\n".join(["user,item,time,type,from", *rows]))
    with open_dataset(path) as dataset:
        columns = dataset.load_columns()
    assert [row[:2] for row in get_rows(columns)] == [("ann", "a"), ("ann", "b"), ("bob", "e")]
    assert (columns.user_ids, columns.item_ids) == (["ann", "bob"], ["a", "b", "e"])


def test_sample_histories_returns_the_latest_items(tmp_path):
    path = write_file(
        tmp_path / "events", "user,item\nbrief,x\n" + "".join(f"u,{i}\n" for i in "abcdefgd")
    )
    with open_dataset(path) as dataset:
        assert dataset.sample_histories(1) == {"u": ["d", "g", "f", "e"]}


def test_a_file_larger_than_the_memory_limit_is_sorted(tmp_path):
    row_count, path = 600_000, tmp_path / "events.csv"
    duckdb.execute(f"""COPY (
        SELECT repeat(md5(i::VARCHAR), 2) AS "user", repeat(md5((-i)::VARCHAR), 2) item,
            1 + i * 7919 % {row_count} AS time, repeat('x', 100) title_of_page
        FROM range({row_count}) rows(i)) TO '{path}'""")
    assert path.stat().st_size > 128 * 10**6
    with open_dataset(path, ReaderConfig(reader_memory=128)) as dataset:
        times = [
            float(value.split(b'"time":')[1].split(b",")[0])
            for batch in dataset.iter_record_batches()
            for _, value in batch
        ]
    assert times == list(range(1, row_count + 1))


def test_the_reader_does_not_import_numba():
    imports = "import sys, replay.kafka.producer, replay.datasets.reader"
    code = f"{imports}; sys.exit('numba' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0
