import json

import numpy as np
import pytest

from models.config import EngineConfig, UserStateConfig
from replay.evaluation.config import EvaluationConfig
from replay.evaluation.evaluate import run_evaluation
from replay.evaluation.metrics import ACCURACY_METRICS
from tests.replay.evaluation.logs import (
    generate_clustered_events,
    generate_random_events,
    make_event_log,
)

PROTOCOLS = ["next-item", "holdout", "kfold", "stream"]


def evaluate_log(log, protocol="next-item", engine="blend", user_state_config=None, **settings):
    config = EvaluationConfig(protocol, **{"folds": 2, "stream_steps": 5, **settings})
    return run_evaluation(log, config, user_state_config or UserStateConfig(), EngineConfig(engine))


@pytest.mark.parametrize("protocol", PROTOCOLS)
@pytest.mark.parametrize("engine", ["blend", "ibcf", "cosine", "tpr"])
def test_personalized_engines_beat_the_baseline_on_clustered_events(protocol, engine):
    result = evaluate_log(make_event_log(*generate_clustered_events()), protocol, engine)
    difference = result.scores.estimate_difference(result.baseline, "ndcg")
    assert difference.mean > difference.margin
    assert result.list_size == (20 if protocol == "kfold" else 10)


@pytest.mark.parametrize("protocol", PROTOCOLS)
def test_random_events_score_at_chance_level(protocol):
    result = evaluate_log(
        make_event_log(
            generate_random_events(0, 6000, user_count=600, item_count=300, types=[None])
        ),
        protocol,
        top=10,
    )
    recall = result.scores["recall"]
    assert recall.mean == pytest.approx(10 / 300, abs=2 * recall.margin)


def test_sample_share_is_sample_entries_over_training_events():
    result = evaluate_log(
        make_event_log(*generate_clustered_events()),
        user_state_config=UserStateConfig(reservoir=7, recent=0),
    )
    assert result.sample_share == 7 / 14


def test_validation_does_not_depend_on_test_items():
    events, _ = generate_clustered_events()
    last_rows = {user: row for row, (user, _) in enumerate(events)}
    modified_events = [
        (user, "new" if last_rows[user] == row else item) for row, (user, item) in enumerate(events)
    ]
    original, modified = (
        evaluate_log(make_event_log(variant), validation=True).scores
        for variant in (events, modified_events)
    )
    assert np.array_equal(original.accuracy["ndcg"], modified.accuracy["ndcg"])


def test_json_and_table_report_the_same_metrics(forebay, files):
    result = json.loads(forebay("evaluate", files[0], "--catalog", files[1], "--json"))
    text = forebay("evaluate", files[0], "--catalog", files[1])
    assert (result["lists"], result["engine"], result["sample_share"]) == (240, "blend", 1)
    assert result["hit_rate"] > 0.9 > 0.2 > result["baseline"]["hit_rate"]
    for metric in ACCURACY_METRICS:
        low, high = result["intervals"][metric]
        assert 0 <= low <= result[metric] <= high <= 1
        assert f"{result[metric]:.4f} ±" in text
        assert f"{result['baseline'][metric]:.4f} ±" in text


def test_repeat_is_tested_only_if_its_type_allows_repeats(forebay, tmp_path):
    rows = (f"u{user},{item},purchase" for user in range(5) for item in ("tea", "milk", "tea"))
    (file := tmp_path / "orders.csv").write_text("\n".join(["user,item,type", *rows]))
    default = json.loads(forebay("evaluate", file, "--json"))
    repeat_flags = ["--event-types", '{"purchase": {"excludes": false}}']
    with_repeats = json.loads(forebay("evaluate", file, "--json", *repeat_flags))
    # By default the test item is milk, which is in no training event; with repeats it is tea.
    assert (default["hit_rate"], with_repeats["hit_rate"]) == (0, 1)


def test_events_without_a_time_are_the_newest(forebay, tmp_path):
    events, _ = generate_clustered_events()
    lines = (json.dumps({"user": user, "item": item}) for user, item in events)
    (file := tmp_path / "events.jsonl").write_text("\n".join(lines))
    assert json.loads(forebay("evaluate", file, "--json"))["hit_rate"] > 0.9


@pytest.mark.parametrize("protocol", PROTOCOLS[:3])
def test_single_event_users_raise_a_descriptive_error(forebay, tmp_path, protocol):
    (file := tmp_path / "events.csv").write_text("user,item\na,1\nb,2\nc,1\n")
    with pytest.raises(SystemExit, match="nothing to test on"):
        forebay("evaluate", file, "--protocol", protocol)


def test_tpr_without_categories_suggests_the_catalog_flag(forebay, files):
    with pytest.raises(SystemExit, match="--catalog"):
        forebay("evaluate", files[0], "--engine", "tpr")
