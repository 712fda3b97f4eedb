from statistics import mean

import numpy as np
import pytest

from models.catalog.item import Item
from models.errors import ForebayError
from tests.models.taxonomy.tpr_fixture import ITEM_IDS, TprFixture, compute_distance


def make_flat_fixture(**settings):
    """An item's category is the first letter of its id."""
    fixture = TprFixture(**settings)
    fixture.set_items({f"{c}{n}": Item(None, ((c,),)) for c in "abc" for n in range(9)})
    return fixture


def rank_items(fixture, item_ids):
    scores = fixture.refresh_fully().get_scores({"query": item_ids})["query"]
    assert len(set(scores.values())) == len(scores), "no tie is left to the item ids"
    return sorted(scores, key=scores.get, reverse=True)


@pytest.mark.parametrize("seed", range(3))
def test_candidates_are_equation_2_and_their_scores_equation_3(seed):
    fixture = TprFixture.create_random(seed, user_count=80, neighbor_count=7)
    profiles = fixture.compute_expected_profiles(fixture.user_items)
    item_profiles = fixture.compute_expected_profiles({item: [item] for item in ITEM_IDS})
    neighbors, checked_count = fixture.find_neighbors(fixture.user_items), 0
    for user, scores in fixture.get_scores(fixture.user_items).items():
        neighbor_ids = [other for other, _ in neighbors[user]]
        assert set(scores) == {i for u in neighbor_ids for i in fixture.user_items[u]} - {
            *fixture.user_items[user]
        }
        for item, score in scores.items():
            user_distances = [
                compute_distance(profiles[user], profiles[u])
                for u in neighbor_ids
                if item in fixture.user_items[u]
            ]
            weight = -compute_distance(profiles[user], item_profiles[item] or {"unique": 1}) * mean(
                user_distances
            )
            if weight < -1e-9:
                assert score == pytest.approx(1 / (2 - 2 * weight), abs=2e-5)
                checked_count += 1
            else:
                assert 0.5 < score <= 1
    assert checked_count > 500


def test_items_of_weight_0_rank_first_by_neighbor_count_then_by_distance():
    fixture = make_flat_fixture()
    fixture.set_user_items(
        {
            "identical-1": ["a0", "a1", "a2", "b0"],
            "identical-2": ["a0", "a1", "a2", "b1"],
            "identical-3": ["a0", "a1", "a3", "b1"],
            "identical-4": ["a0", "a1", "a2", "b8"],
            "other": ["a0", "a4"],
        }
    )
    assert rank_items(fixture, ["a0", "a1", "a8", "b8"]) == ["a2", "b1", "a3", "b0", "a4"]


def test_equal_weights_are_ordered_by_neighbor_count():
    fixture = make_flat_fixture()
    fixture.set_user_items({"1": ["a0", "b0"], "2": ["a0", "b1"], "3": ["a0", "b1"]})
    assert rank_items(fixture, ["a0"]) == ["b1", "b0"]


def test_profiles_track_added_recategorized_and_deleted_items():
    fixture, query = TprFixture(), {"query": ["x"]}
    fixture.set_user_items({"has-y": ["y"], "has-z": ["z"]})
    fixture.refresh_fully()
    first, second = Item(None, (("First",),)), Item(None, (("Second",),))
    fixture.set_items({"x": first, "y": first, "z": second})
    assert fixture.refresh_fully().find_neighbors(query)["query"] == [
        ("has-y", 0),
        ("has-z", pytest.approx(2**0.5)),
    ]
    fixture.set_items({"y": second, "z": first})
    assert fixture.refresh_fully().find_neighbors(query)["query"] == [
        ("has-z", 0),
        ("has-y", pytest.approx(2**0.5)),
    ]
    fixture.set_items({"z": None})
    assert fixture.refresh_fully().find_neighbors(query)["query"] == [
        ("has-y", pytest.approx(2**0.5))
    ]


def test_without_categories_refresh_is_a_no_op_and_search_raises():
    fixture = TprFixture()
    fixture.set_items({"x": Item("A title alone")})
    fixture.set_user_items({"user": ["x"]})
    assert fixture.tpr.refresh(0)
    assert fixture.tpr.get_stats().nbytes == 0
    with pytest.raises(ForebayError, match=r"needs item categories.*forebay catalog"):
        fixture.get_scores({"user": ["x"]})


def test_empty_batches_and_histories_have_no_candidates():
    fixture = TprFixture.create_random(0, user_count=20)
    assert fixture.get_scores({}) == {}
    assert fixture.get_scores({"empty": [], "new": ["unknown"]}) == {"empty": {}, "new": {}}


def test_a_custom_search_uses_the_same_scoring():
    fixture = TprFixture.create_random(0, user_count=60, neighbor_count=5)
    histories = fixture.make_histories(fixture.user_items)
    neighbors, scores = (
        fixture.tpr.find_neighbors(histories),
        fixture.get_scores(fixture.user_items),
    )
    fixture.tpr.custom_search = lambda _: np.pad(
        neighbors.user_indices[:, ::-1], ((0, 0), (1, 0)), constant_values=-1
    )
    assert (fixture.tpr.find_neighbors(histories).distances[:, :5] == neighbors.distances).all()
    assert fixture.get_scores(fixture.user_items) == scores


def test_the_matrix_has_a_row_per_user_index():
    fixture = make_flat_fixture()
    fixture.set_user_items({"first": ["a0", "b0"], "removed": ["a0"], "last": ["c0"]})
    fixture.set_user_items({"removed": []})
    assert fixture.tpr.build_profile_matrix().toarray().tolist() == [
        [0.5, 0.5, 0],
        [0, 0, 0],
        [0, 0, 1],
    ]


def test_the_version_increases_only_when_neighborhoods_change():
    fixture = make_flat_fixture().refresh_fully()
    before = fixture.tpr.version
    fixture.set_user_items({"user": ["a0"]})
    assert fixture.tpr.get_stats().dirty_user_count == 1
    after = fixture.refresh_fully().tpr.version
    assert before < after == fixture.refresh_fully().tpr.version
