from collections import Counter

import numpy as np
import pytest

from models.errors import ForebayError
from models.interactions.sample_store import SampleStore
from models.interactions.user_interactions import UserInteractions, make_interactions
from models.kernels.arrays import compute_offsets
from models.kernels.string_array import hash_strings
from models.kernels.vocabulary import Vocabulary


def generate_samples(rng, vocabulary, user_count=30, item_count=40):
    """Some users are repeated, and some samples are empty."""
    user_ids = [f"u{user}" for user in rng.integers(user_count, size=8)]
    lengths = rng.integers(0, 12, len(user_ids))
    ids = [f"i{item}" for size in lengths for item in rng.choice(item_count, size, replace=False)]
    values = make_interactions(
        vocabulary.intern(ids), rng.integers(3, size=len(ids)), 0, rng.integers(1, 3, len(ids))
    )
    return UserInteractions(user_ids, compute_offsets(lengths), values)


def to_tuples(entries):
    return entries[["item", "weight", "time"]].tolist()


def test_store_and_its_changes_match_a_dict():
    rng, vocabulary = np.random.default_rng(0), Vocabulary(1)
    store, expected, change_sums = SampleStore(vocabulary), {}, Counter()
    for _ in range(300):
        samples = generate_samples(rng, vocabulary)
        changes = store.set_samples(samples)
        expected |= {user_id: to_tuples(samples[i]) for i, user_id in enumerate(samples.user_ids)}
        expected = {user_id: sample for user_id, sample in expected.items() if sample}
        rows = {user_id: store.rows.get_row(user) for user_id, user in store.user_indices.items()}
        assert {user_id: to_tuples(row) for user_id, row in rows.items()} == expected
        for item in range(len(vocabulary)):
            expected_users = sorted(user_id for user_id, row in rows.items() if item in row["item"])
            users = store.item_users.get_row(item)
            assert sorted(store.user_ids[user] for user in users) == expected_users
            assert store.item_counts[item] == len(expected_users)
        for *entry, sign in changes.entries.tolist():
            change_sums[tuple(entry)] += max(sign, -1)
        entries = sorted(entry for sample in expected.values() for entry in sample)
        assert sorted(change_sums.elements()) == entries
        assert store.entry_count == len(entries)
        assert store.get_latest_time() == max((entry[2] for entry in entries), default=0)
    user_hashes = store.user_hashes[list(store.user_indices.values())]
    assert (user_hashes == hash_strings(list(store.user_indices))).all()


def test_identical_sample_is_no_change_but_a_reordered_one_is():
    vocabulary = Vocabulary()
    store = SampleStore(vocabulary)
    values = make_interactions(vocabulary.intern(["a", "b", "c"]))
    store.set_samples(UserInteractions.from_user("u", values))
    version = store.version
    assert not len(store.set_samples(UserInteractions.from_user("u", values)).user_indices)
    assert not len(store.set_samples(UserInteractions.empty(["absent"])).user_indices)
    assert (store.version, len(store)) == (version, 1)
    reordered = UserInteractions.from_user("u", values[[1, 0, 2]])
    assert len(store.set_samples(reordered).user_indices) == 1
    assert store.version > version


@pytest.mark.parametrize(
    ("user_id", "item_ids", "message"),
    [("u", ["a", "b", "a"], "'u' repeats an item"), ("u\0", ["a"], "NUL")],
)
def test_invalid_sample_is_rejected_and_changes_nothing(user_id, item_ids, message):
    vocabulary = Vocabulary()
    store = SampleStore(vocabulary)
    values = make_interactions(vocabulary.intern(item_ids))
    with pytest.raises(ForebayError, match=message):
        store.set_samples(UserInteractions.from_user(user_id, values))
    assert (len(store), store.version) == (0, 0)
    store.set_samples(UserInteractions.from_user("u", values[:1]))
    assert store.item_counts[:2].tolist() == [1, 0]


def test_memory_is_bounded_under_continuous_updates():
    rng, vocabulary = np.random.default_rng(1), Vocabulary()
    store, sizes = SampleStore(vocabulary), []
    for _ in range(1500):
        store.set_samples(generate_samples(rng, vocabulary, user_count=300, item_count=200))
        sizes.append(store.nbytes)
    assert max(sizes[1000:]) <= 1.15 * max(sizes[:400])
    assert len(store.user_ids) <= 300
