import time
from collections import Counter, defaultdict

from replay.datasets.synthetic import write_synthetic_dataset
from tests.replay.reading import read_path


def test_the_seed_determines_the_events(tmp_path):
    first, repeated, other = (
        write_synthetic_dataset(tmp_path / name, user_count=50, seed=seed, now=1.7e9)[0].read_text()
        for name, seed in (("a", 1), ("b", 1), ("c", 2))
    )
    assert first == repeated != other


def test_the_dataset_is_labeled_recent_and_has_user_preferences():
    result = read_path("generated-shop")
    assert "made up" in result.log
    assert not result.skipped
    assert time.time() - 15 * 86_400 < result.times[0] < result.times[-1] < time.time()
    types = Counter(event["type"] for event in result.events)
    assert types["view"] > types["cart"] > types["purchase"] > 0
    assert len({item.title for item in result.items.values()}) == len(result.items)

    departments = defaultdict(Counter)
    for user, item in result.pairs:
        departments[user][result.items[item].categories[0][0]] += 1
    top_department_count = sum(max(counts.values()) for counts in departments.values())
    assert top_department_count > 0.9 * len(result.events)

    assert result.items["p1029"].title == "Expedition Hiking Socks"
    new_ids = {item_id for item_id, item in result.items.items() if item.attributes["is_new"]}
    assert new_ids == result.items.keys() - {item for _, item in result.pairs} != set()
