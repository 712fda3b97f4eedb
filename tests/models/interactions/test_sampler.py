import random

import numpy as np
import pytest
from scipy.stats import chisquare

from models.config import UserStateConfig
from models.interactions.flags import DISLIKED, EXCLUDED, RECENT, RESERVOIR
from models.interactions.reservoir import (
    draw_global_reservoir,
    extract_samples,
    select_kth_smallest,
)
from models.interactions.sampler import Sampler
from models.interactions.user_interactions import UserInteractions, make_interactions
from models.kernels.vocabulary import Vocabulary

WEIGHTS_AND_FLAGS = [(1, EXCLUDED), (1, 0), (3, EXCLUDED), (5, 0), (0, EXCLUDED | DISLIKED)]
SMALL_CONFIG = UserStateConfig(reservoir=4, recent=3, seen=8, dislikes=2)


def merge_batches(sampler, batches):
    state = UserInteractions.empty(["u"])
    for batch in batches:
        item_ids, *columns = zip(*batch, strict=True)
        values = make_interactions(sampler.vocabulary.intern(item_ids), *columns)
        state = sampler.merge(UserInteractions.from_user("u", values), state)
    return state


def aggregate_batches(sampler, batches):
    return sampler.aggregate_by_item(merge_batches(sampler, batches))


def to_tuples(sampler, interactions):
    ids = sampler.vocabulary.ids
    return [(ids[item], *fields) for item, *fields in interactions.values.tolist()]


def generate_events(rng, count):
    return [
        (
            f"i{rng.randrange(25)}",
            rng.randrange(30),
            rng.randrange(2),
            *rng.choice(WEIGHTS_AND_FLAGS),
        )
        for _ in range(count)
    ]


@pytest.mark.parametrize("seed", range(60))
def test_state_is_independent_of_order_batching_and_repetition(seed):
    rng = random.Random(seed)
    events = generate_events(rng, rng.randrange(1, 120))
    reference, sampler = Sampler(SMALL_CONFIG, Vocabulary()), Sampler(SMALL_CONFIG, Vocabulary())
    shuffled = events + rng.choices(events, k=20)
    rng.shuffle(shuffled)
    size = rng.randrange(1, 6)
    batches = [shuffled[start : start + size] for start in range(0, len(shuffled), size)]
    expected = to_tuples(reference, merge_batches(reference, [events]))
    assert to_tuples(sampler, merge_batches(sampler, batches)) == expected


@pytest.mark.parametrize("seed", range(20))
def test_aggregate_has_latest_time_maximum_weight_and_union_of_flags(seed):
    events = generate_events(random.Random(seed), 80)
    sampler = Sampler(UserStateConfig(reservoir=100, recent=3), Vocabulary())
    expected = []
    for item_id in {event[0] for event in events}:
        item_events = [event for event in events if event[0] == item_id]
        _, times, seqs, weights, flags = zip(*item_events, strict=True)
        latest = max(zip(times, seqs, strict=True))
        expected.append([item_id, max(weights), *latest, np.bitwise_or.reduce(flags) | RESERVOIR])
    expected.sort(key=lambda row: (row[2], row[3], row[0]))
    for row in expected[-3:]:
        row[4] |= RECENT
    assert to_tuples(sampler, aggregate_batches(sampler, [events])) == list(map(tuple, expected))


def test_state_is_bounded_and_dislikes_outlast_the_seen_set():
    sampler = Sampler(SMALL_CONFIG, Vocabulary())
    dislikes = [(f"d{i}", i, 0, 0, EXCLUDED | DISLIKED) for i in range(5)]
    clicks = [(f"i{i}", 10 + i, 0, 1, EXCLUDED) for i in range(5000)]
    aggregated = aggregate_batches(sampler, [dislikes, clicks])
    item_ids = {row[0] for row in to_tuples(sampler, aggregated)}
    assert item_ids >= {"d3", "d4"} | {f"i{i}" for i in range(4992, 5000)}
    assert len(item_ids) == 4 + 8 + 2
    assert len(extract_samples(aggregated).values) == 4 + 3


def test_disliked_item_leaves_the_sample_and_is_not_replaced():
    sampler = Sampler(UserStateConfig(reservoir=4, recent=0), Vocabulary())
    clicks = [(f"i{i}", i, 0, 1, EXCLUDED) for i in range(50)]
    before = to_tuples(sampler, extract_samples(aggregate_batches(sampler, [clicks])))
    dislike = (before[0][0], 99, 0, 0, EXCLUDED | DISLIKED)
    after = extract_samples(aggregate_batches(sampler, [clicks, [dislike]]))
    assert to_tuples(sampler, after) == before[1:]


def build_dense_states(config, user_count, item_count):
    """Return a sampler, and aggregated states in which every user has every item."""
    sampler = Sampler(config, Vocabulary())
    items = np.tile(sampler.vocabulary.intern([str(i) for i in range(item_count)]), user_count)
    users = np.repeat(np.arange(user_count, dtype=np.int32), item_count)
    user_ids = [str(i) for i in range(user_count)]
    events = UserInteractions.group_by_user(user_ids, users, make_interactions(items, items))
    return sampler, sampler.aggregate_by_item(sampler.merge(events))


@pytest.mark.parametrize("seed", range(3))
def test_reservoir_is_uniform_over_items_and_pairs(seed):
    _, states = build_dense_states(UserStateConfig(reservoir=2, recent=0, seed=seed), 20_000, 12)
    first, second = extract_samples(states).values["item"].reshape(-1, 2).T
    pair_counts = np.bincount(first * 12 + second, minlength=144).reshape(12, 12)
    assert chisquare(pair_counts[np.triu_indices(12, 1)]).pvalue > 0.001


def test_seed_changes_the_reservoir():
    samples = [
        extract_samples(build_dense_states(UserStateConfig(5, 0, seed=seed), 3, 50)[1]).values
        for seed in (0, 1)
    ]
    assert samples[0].tolist() != samples[1].tolist()


def test_global_reservoir_is_uniform_over_the_whole_stream():
    sampler, states = build_dense_states(UserStateConfig(), 500, 40)
    reservoir = draw_global_reservoir(states, sampler.vocabulary.hashes, 4000, seed=0)
    assert len(reservoir.values) == 4000
    assert chisquare(np.bincount(reservoir.values["item"])).pvalue > 0.001
    assert reservoir.lengths.min() < 8 < reservoir.lengths.max()


@pytest.mark.parametrize("size", [1, 2, 7, 300])
def test_select_kth_smallest_matches_sorting(size):
    values = np.random.default_rng(size).integers(size, size=size, dtype=np.uint64)
    actual = [select_kth_smallest(values.copy(), k) for k in range(1, size + 1)]
    assert actual == sorted(values)
