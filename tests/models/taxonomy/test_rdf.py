import math
import random

import numpy as np
import pytest

from models.catalog.item import Item
from models.kernels.string_array import hash_strings
from models.taxonomy.profiles import compute_distance_matrix, compute_dot_products
from models.taxonomy.rdf import profile_store
from models.taxonomy.rdf.sketch import BOUND_SHIFT, build_sketch, compute_lower_bounds
from tests.models.taxonomy.tpr_fixture import (
    ITEM_IDS,
    TprFixture,
    compute_distance,
    generate_history,
)

SEARCHES = ["topics", "published", "scan"]


@pytest.fixture(autouse=True)
def small_blocks(monkeypatch):
    """Shrink the blocks, so that a few hundred users occupy many of them."""
    monkeypatch.setattr(profile_store, "MAX_BLOCK_ROWS", 100)
    monkeypatch.setattr(profile_store, "_MIN_BLOCK_ROWS", 4)
    monkeypatch.setattr("models.taxonomy.index_updater._ENTRIES_PER_STEP", 100)


def compute_user_distances(fixture):
    """Return the users with a profile, by ascending hash, and their exact distance matrix."""
    users = sorted(fixture.user_items, key=lambda user: hash_strings([user])[0])
    profiles = fixture.tpr.build_profiles(
        fixture.make_histories({user: fixture.user_items[user] for user in users})
    )
    rows = np.flatnonzero(profiles.squared_norms)
    return [users[row] for row in rows], compute_distance_matrix(
        profiles.take(rows), profiles.take(rows)
    )


def get_expected_neighbors(users, matrix, query_user, allowed, count):
    order = [j for j in matrix[query_user].argsort(kind="stable") if j != query_user and allowed[j]]
    return [(users[j], matrix[query_user, j]) for j in order[:count]]


def test_distance_is_equation_1():
    fixture = TprFixture.create_random(0, user_count=30)
    users, matrix = compute_user_distances(fixture)
    expected_profiles = fixture.compute_expected_profiles(fixture.user_items)
    expected = [
        [compute_distance(expected_profiles[a], expected_profiles[b]) for b in users] for a in users
    ]
    np.testing.assert_allclose(matrix, expected, atol=1e-6)


@pytest.mark.parametrize("seed", range(6))
@pytest.mark.parametrize("search", ["topics", "scan"])
def test_exact_searches_find_the_nearest_users_after_random_updates(search, seed):
    rng, count = random.Random(seed), [1, 5, 20][seed % 3]
    fixture = TprFixture.create_random(seed, user_count=200, search=search, neighbor_count=count)
    for _ in range(3):
        fixture.apply_random_updates(rng, 20)
        assert fixture.tpr.refresh(math.inf)
        users, matrix = compute_user_distances(fixture)
        actual, all_users = fixture.find_neighbors(fixture.user_items), np.ones(len(users), bool)
        for query_user, user in enumerate(users):
            assert actual.pop(user) == get_expected_neighbors(
                users, matrix, query_user, all_users, count
            )
        assert not any(actual.values()), "a user without a profile has no neighbors"
    assert len(fixture.tpr.index.store.blocks) > 2


@pytest.mark.parametrize("seed", range(6))
def test_the_published_search_examines_the_users_of_equation_4_after_random_updates(seed):
    rng, count = random.Random(seed), [1000, 20][seed % 2]
    fixture = TprFixture.create_random(
        seed, user_count=200, search="published", neighbor_count=count
    )
    for _ in range(4):
        fixture.apply_random_updates(rng, 10)
        assert fixture.tpr.refresh(math.inf)
        users, matrix = compute_user_distances(fixture)
        user_items = {user: fixture.user_items[user] for user in users}
        histories, references = (
            fixture.make_histories(user_items),
            fixture.tpr.index.search.references,
        )
        pivot_distances = compute_distance_matrix(
            fixture.tpr.build_profiles(histories), references.profiles
        )
        passes_filter = (
            abs(pivot_distances[:, None] - pivot_distances[None]) < references.thetas
        ).all(axis=2)
        assert 0.02 < passes_filter.mean() < 0.6
        assert (
            fixture.tpr.find_neighbors(histories).examined_counts == passes_filter.sum(axis=1) - 1
        ).all()
        for query_user, actual in enumerate(fixture.find_neighbors(user_items).values()):
            assert actual == get_expected_neighbors(
                users, matrix, query_user, passes_filter[query_user], count
            )


@pytest.mark.parametrize("count", [1, 3, 5])
def test_settled_reference_users_follow_the_two_pass_rule(count):
    fixture = TprFixture.create_random(
        count, user_count=200, search="published", reference_users=count
    )
    fixture.apply_random_updates(random.Random(count), 20)
    users, matrix = compute_user_distances(fixture.refresh_fully())
    references = [0]
    while len(references) < count:
        sums = sum(matrix[reference] for reference in references)
        sums[references] = -1
        references.append(sums.argmax())
    stats = fixture.tpr.get_stats()
    assert stats.reference_user_ids == [users[reference] for reference in references]
    assert stats.thetas == pytest.approx(matrix[references].max(axis=1) / 10)


def test_references_are_replaced_only_after_enough_changes_and_a_complete_rebuild():
    fixture, rng = TprFixture.create_random(0, user_count=200, search="published"), random.Random(0)
    search = fixture.tpr.index.search
    first = search.references
    fixture.set_user_items({"new-user": ITEM_IDS[:5]})
    assert fixture.tpr.refresh(math.inf)
    assert search.references is first
    fixture.set_user_items({f"new-{number}": generate_history(rng) for number in range(300)})
    step_count = 0
    while search.references is first:
        assert not fixture.tpr.refresh(0)
        step_count += 1
    assert step_count > 20
    assert set(search.references.pivots) == set(fixture.tpr.index.store.blocks.values())


@pytest.mark.parametrize("search", SEARCHES)
@pytest.mark.parametrize("seed", range(3))
def test_settled_results_depend_only_on_the_samples_and_the_catalog(search, seed):
    rng, updated = (
        random.Random(seed),
        TprFixture.create_random(seed, user_count=100, search=search),
    )
    updated.apply_random_updates(rng, 60)
    fresh = TprFixture(search)
    user_items = rng.sample(list(updated.user_items.items()), len(updated.user_items))
    fresh.set_user_items({user: item_ids[::-1] for user, item_ids in user_items})
    for item_id, item in rng.sample(list(updated.items.items()), len(updated.items)):
        fresh.set_items({item_id: item._replace(categories=item.categories[::-1])})
    assert updated.refresh_fully().find_neighbors(
        updated.user_items
    ) == fresh.refresh_fully().find_neighbors(updated.user_items)
    assert updated.get_scores(updated.user_items) == fresh.get_scores(updated.user_items)


@pytest.mark.parametrize("search", SEARCHES)
def test_a_removed_profile_is_dropped_at_once_even_if_its_user_index_is_reused(search):
    fixture = TprFixture.create_random(0, user_count=200, search=search)
    query = {"query": ITEM_IDS[10:16]}
    before = fixture.find_neighbors(query)
    fixture.set_user_items({"identical": query["query"]})
    assert fixture.refresh_fully().find_neighbors(query)["query"][0] == ("identical", 0)
    user_index = fixture.samples.user_indices["identical"]
    fixture.set_user_items({"identical": []})
    fixture.set_user_items({"successor": ["uncategorized"]})
    assert fixture.samples.user_indices["successor"] == user_index
    assert "successor" not in dict(fixture.find_neighbors(query)["query"])
    assert fixture.refresh_fully().find_neighbors(query) == before


@pytest.mark.parametrize("search", SEARCHES)
def test_the_index_can_be_emptied_and_refilled(search):
    fixture = TprFixture.create_random(0, user_count=50, search=search)
    user_items, before = fixture.user_items, fixture.find_neighbors(fixture.user_items)
    fixture.set_user_items({user: [] for user in user_items})
    assert not any(fixture.refresh_fully().find_neighbors(user_items).values())
    assert (fixture.tpr.index.store.blocks, fixture.tpr.get_stats().reference_user_ids) == ({}, [])
    fixture.set_user_items(user_items)
    assert fixture.refresh_fully().find_neighbors(user_items) == before


def test_memory_is_proportional_to_users_not_changes():
    fixture, rng = TprFixture.create_random(0, user_count=300), random.Random(0)
    store = fixture.tpr.index.store
    for _ in range(20):
        fixture.apply_random_updates(rng, 15)
        fixture.refresh_fully()
        assert sum(len(block.users) for block in store.blocks.values()) <= store.user_count / 0.7
        assert len(store.blocks) < 12


def make_wide_tree_fixture(users, sizes):
    """Categories near the root are frequent and have small weights, as in a real catalog."""
    rng, fixture = random.Random(0), TprFixture()
    paths = [("shop", *rng.choices("abcdefgh", k=rng.choice([1, 3, 3, 3]))) for _ in range(600)]
    fixture.set_items({str(number): Item(None, (path,)) for number, path in enumerate(paths)})
    item_ids = list(fixture.items)
    fixture.set_user_items(
        {f"user-{user}": rng.sample(item_ids, rng.choice(sizes)) for user in range(users)}
    )
    return fixture


@pytest.mark.parametrize("sizes", [[1], [5, 8], [120], [1, 2, 8, 120]])
def test_lower_bounds_never_exceed_the_exact_values(sizes):
    fixture = make_wide_tree_fixture(300, sizes)
    profiles = fixture.tpr.build_profiles(fixture.make_histories(fixture.user_items))
    sketch, rows = build_sketch(profiles), np.arange(300)
    assert sketch.layouts["is_minor"].any()
    terms, bounds = np.empty((1000, 2), np.int32), np.empty(300, np.int32)
    for row in rows:
        query = profiles.take(np.array([row]))
        compute_lower_bounds(sketch, query, 0, terms, bounds)
        exact_values = profiles.squared_norms - 2 * compute_dot_products(
            query, np.array([0, 300]), profiles, rows
        )
        assert (bounds.astype(np.int64) << BOUND_SHIFT <= exact_values).all()


def test_the_default_search_examines_few_users(monkeypatch):
    monkeypatch.undo()
    fixture = make_wide_tree_fixture(10_000, [5, 8, 12]).refresh_fully()
    fixture.find_neighbors(dict(list(fixture.user_items.items())[:100]))
    assert 0 < fixture.tpr.get_stats().examined_share < 0.03
