import math
import random
from collections import Counter
from fractions import Fraction

import numpy as np
import pytest

from models.catalog.item import Item
from models.ranking.diversity import diversify_lists
from tests.models.taxonomy.tpr_fixture import TprFixture


def diversify_ids(fixture, lists, list_size, theta):
    items = np.full((len(lists), max(map(len, lists))), -1, np.int32)
    for row, item_ids in zip(items, lists, strict=True):
        row[: len(item_ids)] = fixture.vocabulary.intern(item_ids)
    positions = diversify_lists(fixture.tpr.profile_builder, items, list_size, theta)
    assert positions.shape == (len(lists), list_size)
    return [
        [item_ids[position] for position in row if position >= 0]
        for item_ids, row in zip(lists, positions, strict=True)
    ]


def compute_expected_list(profiles, candidates, list_size, theta):
    selected, profile_sum = candidates[:1], Counter()
    while len(selected) < min(list_size, len(candidates)):
        profile_sum.update(profiles[selected[-1]])
        remaining = [item for item in candidates if item not in selected]
        cosines = {
            item: sum(weight * profile_sum[category] for category, weight in profiles[item].items())
            / math.hypot(*profiles[item].values())
            for item in remaining
        }
        by_dissimilarity = sorted(remaining, key=lambda item: round(cosines[item], 9))
        costs = [
            (1 - theta) * candidates.index(item) + theta * by_dissimilarity.index(item)
            for item in remaining
        ]
        selected.append(remaining[costs.index(min(costs))])
    return selected


@pytest.mark.parametrize("theta", ["0", "0.3", "0.5", "0.9", "1"])
def test_lists_equal_the_reference_implementation(theta):
    fixture, rng = TprFixture.create_random(0, 1), random.Random(0)
    categorized_ids = [item_id for item_id, item in fixture.items.items() if item.categories]
    profiles = fixture.compute_expected_profiles(
        {item_id: [item_id] for item_id in categorized_ids}
    )
    lists = [rng.sample(categorized_ids, size) for size in (40, 40, 25, 10, 4, 1, 0)]
    expected = [
        compute_expected_list(profiles, item_ids, 10, Fraction(theta)) for item_ids in lists
    ]
    assert diversify_ids(fixture, lists, 10, float(theta)) == expected
    assert (expected == [item_ids[:10] for item_ids in lists]) == (theta == "0")


def test_top_item_stays_and_an_uncategorized_item_is_not_promoted():
    fixture = TprFixture()
    fixture.set_items(
        {item_id: Item(None, ((item_id[0],),)) for item_id in ("a1", "a2", "a3", "b1", "c1")}
    )
    lists = [["a1", "a2", "a3", "unknown", "b1", "c1"]]
    assert diversify_ids(fixture, lists, 8, 1) == [["a1", "b1", "c1", "a2", "a3", "unknown"]]


def test_order_is_preserved_without_categories():
    assert diversify_ids(TprFixture(), [list("dcba"), []], 3, 1) == [list("dcb"), []]
    assert diversify_ids(TprFixture(), [[]], 3, 1) == [[]]
