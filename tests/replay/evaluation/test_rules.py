import pytest

from models.config import EngineConfig, UserStateConfig
from models.errors import ForebayError
from replay.evaluation.config import EvaluationConfig
from replay.evaluation.evaluate import run_evaluation
from replay.evaluation.offline import OfflinePipeline
from replay.evaluation.protocols import split_next_item
from replay.evaluation.rules import load_rules
from tests.replay.evaluation.logs import generate_clustered_events, make_event_log
from tests.replay.reading import write_file

PLACEMENTS = """
[default]
filter = "price >= 10"

[cheap]
engine = "cosine"
n = 4
filter = "price < :limit"
pins = [{item = "g0-15", position = 2}]

[misspelled]
filter = "prise > 1"
"""


@pytest.fixture(scope="module")
def log():
    events, catalog = generate_clustered_events(user_count=80)
    prices = {item_id: {"price": int(item_id.partition("-")[2])} for item_id in catalog}
    return make_event_log(events, {i: catalog[i]._replace(attributes=prices[i]) for i in catalog})


def test_the_lists_and_the_baseline_apply_the_placement_and_the_default_filter(tmp_path, log):
    rules = load_rules(write_file(tmp_path / "p.toml", PLACEMENTS), "cheap", ["limit=20"])
    configs = UserStateConfig(), EngineConfig()
    result = run_evaluation(log, EvaluationConfig(), *configs, rules).to_json()
    assert (result["placement"], result["engine"], result["n"]) == ("cheap", "cosine", 4)

    train, test_cases, _ = split_next_item(log)
    pipeline = OfflinePipeline(log, *configs, rules)
    pipeline.learn(train)
    for lists in pipeline.recommend(test_cases, 4).values():
        ids = [[log.vocabulary.ids[item] for item in row] for row in lists.tolist()]
        assert all(10 <= log.catalog[i].attributes["price"] < 20 for row in ids for i in row)
        assert sum(row[1] == "g0-15" for row in ids) > 0.8 * len(ids)


@pytest.mark.parametrize(
    ("name", "assignments", "error_pattern"),
    [
        ("home", [], "has no placement 'home'"),
        ("misspelled", [], "'misspelled', field filter.*prise"),
        ("cheap", [], "limit"),
        ("cheap", ["limit"], "NAME=VALUE"),
    ],
)
def test_invalid_rules_raise(tmp_path, log, name, assignments, error_pattern):
    path, configs = write_file(tmp_path / "p.toml", PLACEMENTS), (UserStateConfig(), EngineConfig())
    with pytest.raises(ForebayError, match=error_pattern):
        run_evaluation(log, EvaluationConfig(), *configs, load_rules(path, name, assignments))
