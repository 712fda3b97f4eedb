import json
import math
import subprocess
import sys

import pytest

from models.config import EngineConfig
from replay.config import ReaderConfig
from replay.evaluation.event_log import read_event_log
from replay.evaluation.offline import OfflinePipeline
from replay.evaluation.protocols import split_next_item
from tests.pipeline.offline import SMALL_CONFIG, SMALL_FLAGS, generate_events
from tests.replay.evaluation.logs import is_predictable


def write_csv(path, header, rows):
    path.write_text("\n".join(",".join(map(str, row)) for row in (header, *rows)))
    return path


def test_next_item_scores_the_lists_that_the_pipeline_publishes(cluster, tmp_path):
    events, catalog = generate_events(2000)
    header = ("user", "item", "type", "time")
    rows = [tuple(event[column] for column in header) for event in events]
    typed = [row[:3] for row in rows]
    last = {row[0]: at for at, row in enumerate(rows) if is_predictable(typed, at)}
    earlier = [row for at, row in enumerate(rows) if at < last[row[0]]]
    paths = [(item["item"], " > ".join(item["categories"][0])) for item in catalog]
    items = write_csv(tmp_path / "items.csv", ("item", "category"), paths)
    whole = write_csv(tmp_path / "whole.csv", header, rows)

    cluster.start(*SMALL_FLAGS)
    cluster.run("replay", write_csv(tmp_path / "earlier.csv", header, earlier), "--catalog", items)
    cluster.wait_until_settled()
    published = {
        user: [entry["item"] for entry in message["items"]]
        for user, message in cluster.read_lists().items()
    }

    log = read_event_log(whole, ReaderConfig(), items, {})
    train, cases, _ = split_next_item(log)
    pipeline = OfflinePipeline(log, SMALL_CONFIG, EngineConfig())
    pipeline.learn(train)
    lists = pipeline.recommend(cases, 10)["blend"].tolist()
    named = [[log.vocabulary.ids[item] for item in row] for row in lists]
    assert dict(zip(cases.events.user_ids, named, strict=True)) == published

    arguments = ["evaluate", whole, "--catalog", items, "--json", *SMALL_FLAGS]
    command = [sys.executable, "-P", "-m", "forebay", *map(str, arguments)]
    result = json.loads(subprocess.run(command, capture_output=True, check=True).stdout)
    expected = {user: rows[at][1] for user, at in last.items()}
    ranks = [given.index(expected[u]) for u, given in published.items() if expected[u] in given]
    assert 0 < len(ranks) < len(published)
    assert result["hit_rate"] == pytest.approx(len(ranks) / len(published))
    gain = sum(1 / math.log2(rank + 2) for rank in ranks)
    assert result["ndcg"] == pytest.approx(gain / len(published))
