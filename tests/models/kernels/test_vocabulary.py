import random
import weakref

import numpy as np
import pytest

from models.kernels.vocabulary import ItemScratch, Vocabulary


@pytest.mark.parametrize("seed", range(10))
def test_vocabulary_matches_a_dict_for_ids_around_the_word_size(seed):
    rng, vocabulary, expected = random.Random(seed), Vocabulary(1), {}
    for _ in range(60):
        ids = ["a" * rng.randrange(19) + rng.choice("abé") for _ in range(rng.randint(1, 9))]
        assert vocabulary.get_indices(ids).tolist() == [expected.get(id, -1) for id in ids]
        indices = vocabulary.intern(ids)
        assert indices.tolist() == [expected.setdefault(id, len(expected)) for id in ids]
        assert vocabulary.get_ids(np.append(indices, -1)) == [*ids, None]


def test_ids_stay_distinct_as_the_vocabulary_grows():
    ids = ["007", "7", "é" * 128, *map(str, range(10, 3000))]
    vocabulary = Vocabulary(1)
    assert vocabulary.intern(ids + ids).tolist() == list(range(len(ids))) * 2
    assert vocabulary.ids == ids
    assert (vocabulary.get_index("7"), vocabulary.get_index("07")) == (1, -1)


def test_lookup_accepts_any_string_and_interns_nothing():
    vocabulary = Vocabulary(1)
    vocabulary.intern(["a", "b"])
    assert vocabulary.get_indices(["a\0", "a\0b", "", "\ud800", "b"]).tolist() == [-1] * 4 + [1]
    assert vocabulary.get_indices([]).tolist() == []
    assert (vocabulary.ids, vocabulary.capacity) == (["a", "b"], 2)


def test_registered_arrays_are_resized_with_the_vocabulary():
    vocabulary = Vocabulary(1)
    scratch = ItemScratch(vocabulary)
    for count in (0, 2, 3, 1000):
        vocabulary.intern([str(number) for number in range(count)])
        assert scratch.values.tolist() == [-1] * vocabulary.capacity
        assert vocabulary.capacity >= count


def test_resize_callback_does_not_keep_its_owner_alive():
    vocabulary = Vocabulary(1)
    reference = weakref.ref(ItemScratch(vocabulary))
    assert reference() is None
    assert vocabulary.intern(["a", "b", "c"]).tolist() == [0, 1, 2]
