"""Incrementally built rows, compared with a batch computation of the formulas in SciPy."""

import numpy as np
import pytest
from scipy.sparse import coo_array

from models.config import EngineConfig, IbcfConfig, UserStateConfig
from models.interactions.reservoir import extract_samples
from models.interactions.sample_store import SampleStore
from models.interactions.user_interactions import UserInteractions, make_interactions
from models.item_similarity.index import ItemSimilarityIndex
from models.item_similarity.similarity import COSINE_OFFSET_WEIGHTS, compute_offset_weights
from models.kernels.vocabulary import Vocabulary
from models.query import Query
from tests.models.engine_fixture import EngineFixture, generate_events


def compute_expected_cosine(samples, item_count):
    user_indices = np.repeat(np.arange(len(samples)), samples.lengths)
    user_item_matrix = coo_array(
        (np.ones(len(user_indices)), (user_indices, samples.values["item"])),
        (len(samples), item_count),
    )
    cooccurrences = (user_item_matrix.T @ user_item_matrix).toarray()
    counts = cooccurrences.diagonal().clip(1)
    return cooccurrences / np.sqrt(np.outer(counts, counts)) * (1 - np.eye(item_count))


def compute_expected_order_aware(samples, item_count):
    pairs = []
    for user in range(len(samples)):
        sample = samples[user][["item", "weight", "time"]].tolist()
        for i, (a, weight_a, time_a) in enumerate(sample):
            for j, (b, weight_b, time_b) in enumerate(sample):
                if 0 < abs(j - i) <= 8:
                    order = (j - i) ** -0.67 if j > i else (i - j) ** -1.7 / 4
                    proximity = 0.5 + 30 / (60 + abs(time_b - time_a))
                    recency = (len(sample) - j) ** -0.15
                    pairs.append((a, b, order * proximity * recency * (weight_a * weight_b) ** 0.5))
    a, b, weights = zip(*pairs, strict=True)
    w = coo_array((weights, (a, b)), (item_count, item_count)).toarray()
    n = np.bincount(samples.values["item"], minlength=item_count)
    return np.sqrt(w / (n[:, None] + 100)) * (1 + n / 240) ** -0.145


SIMILARITIES = {
    "cosine": (COSINE_OFFSET_WEIGHTS, compute_expected_cosine),
    "ibcf": (compute_offset_weights(IbcfConfig()), compute_expected_order_aware),
}


@pytest.mark.parametrize("engine", SIMILARITIES)
@pytest.mark.parametrize("max_neighbors", [7, 200])
@pytest.mark.parametrize("seed", range(2))
def test_rows_equal_a_batch_build_after_additions_evictions_and_duplicates(
    engine, max_neighbors, seed
):
    rng, (offset_weights, compute_expected) = np.random.default_rng(seed), SIMILARITIES[engine]
    fixture = EngineFixture(user_state_config=UserStateConfig(reservoir=10, recent=4))
    store = SampleStore(fixture.vocabulary)
    index = ItemSimilarityIndex(
        IbcfConfig(neighbours=max_neighbors, cosine_neighbours=max_neighbors), offset_weights, store
    )
    events = generate_events(rng, 2500, category_size=40)
    for _ in range(50):
        batch = [events[k] for k in rng.integers(len(events), size=60)]
        fixture.add_events(batch).erase_users(batch[0][0])
        users = list({event[0]: None for event in batch})
        index.record_changes(
            store.set_samples(extract_samples(fixture.get_interactions(users))).entries
        )
        index.refresh(0, exact=rng.random() < 0.3)
    assert index.refresh(np.inf, exact=True)

    expected = compute_expected(
        extract_samples(fixture.get_interactions(fixture.events)), len(fixture.vocabulary)
    )
    for item, similarities in enumerate(expected):
        row = index.rows.get_row(item)
        limit = (
            max_neighbors
            if engine == "cosine"
            else min(max_neighbors, 64 + store.item_counts[item] // 32 * 32)
        )
        best = np.sort(similarities[similarities > 0])[-limit:]
        np.testing.assert_allclose(row["score"], similarities[row["item"]], rtol=1e-4)
        np.testing.assert_allclose(np.sort(row["score"]), best, rtol=1e-4)


def test_cosine_scores_use_every_interaction_with_positive_weight():
    fixture = EngineFixture(EngineConfig("cosine"))
    events = [
        event[:2] for event in generate_events(np.random.default_rng(0), 900, category_count=2)
    ]
    histories = fixture.add_events(events).refresh_fully().get_interactions(fixture.events)
    similarity = compute_expected_cosine(extract_samples(histories), len(fixture.vocabulary))
    history = fixture.make_session(*(f"a0-{k}" for k in range(20)))
    history.values["weight"][:2] = 0
    expected = similarity[history.values["item"][2:]].sum(axis=0)
    expected[history.values["item"]] = 0
    lists = fixture.rank(Query(history))
    np.testing.assert_allclose(lists.scores[0], np.sort(expected)[::-1][:10], rtol=1e-5)
    np.testing.assert_allclose(lists.scores[0], expected[lists.items[0]], rtol=1e-5)


def generate_hub_samples(users, prefix="u"):
    """Every user has the item `hub`, followed by one of 50 other items."""
    vocabulary = Vocabulary()
    item_indices = vocabulary.intern(["hub", *(f"i{k}" for k in range(50))])
    items = np.column_stack((np.zeros(users, np.int32), item_indices[1 + np.arange(users) % 50]))
    user_ids = [f"{prefix}{k}" for k in range(users)]
    return SampleStore(vocabulary), UserInteractions(
        user_ids, 2 * np.arange(users + 1), make_interactions(items.ravel())
    )


def test_a_row_of_all_users_is_built_in_steps_while_users_change():
    store, samples = generate_hub_samples(20_000)
    index = ItemSimilarityIndex(IbcfConfig(), COSINE_OFFSET_WEIGHTS, store)
    index.record_changes(store.set_samples(samples).entries)
    step_count = 0
    while not len(index.rows.get_row(0)):
        index.record_changes(
            store.set_samples(
                UserInteractions.empty(samples.user_ids[50 * step_count :][:50])
            ).entries
        )
        index.refresh(0, exact=False)
        step_count += 1
    assert step_count > 10
    assert index.refresh(np.inf, exact=True)
    np.testing.assert_allclose(index.rows.get_row(0)["score"], [50**-0.5] * 50, rtol=1e-6)


def test_staleness_is_bounded_and_reported():
    store, samples = generate_hub_samples(1000)
    index = ItemSimilarityIndex(IbcfConfig(rebuild_share=0.2), COSINE_OFFSET_WEIGHTS, store)
    index.record_changes(store.set_samples(samples).entries)
    assert index.get_staleness() == (51, 1.0)
    assert index.refresh(np.inf, exact=False)
    assert index.get_staleness() == (0, 0.0)
    staleness_values = []
    for user in samples.user_ids[:600]:
        index.record_changes(store.set_samples(UserInteractions.empty([user])).entries)
        assert index.refresh(np.inf, exact=False)
        staleness_values.append(index.get_staleness()[1])
    assert 0.1 < max(staleness_values) < 0.2
    assert index.refresh(np.inf, exact=True)
    assert index.get_staleness() == (0, 0.0)
