import random

import numpy as np
import pytest

from models.catalog.item import Item
from models.config import ENGINES, EngineConfig
from models.engine import Engine
from models.errors import ForebayError
from models.interactions.user_interactions import UserInteractions, make_interactions
from models.kernels.vocabulary import Vocabulary
from models.query import Query, ScratchBuffers
from streams.formats.identity import UserAlias, encode_identity_entry
from streams.formats.user_state import ReadOnlyStateDecoder, UserStateCodec


def to_tuples(interactions, vocabulary):
    return [
        [(vocabulary.ids[item], *fields) for item, *fields in interactions[user].tolist()]
        for user in range(len(interactions))
    ]


def encode_state(item_ids, **columns):
    vocabulary = Vocabulary()
    values = make_interactions(vocabulary.intern(item_ids), **columns)
    return UserStateCodec(vocabulary).encode(UserInteractions.from_user("u", values))[0]


@pytest.mark.parametrize("seed", range(20))
def test_states_round_trip_between_vocabularies(seed):
    rng, writer, reader = random.Random(seed), Vocabulary(), Vocabulary()
    ids = ["".join(rng.choices("abcé0 /日😀", k=rng.randint(1, 60))) for _ in range(30)]
    reader.intern(sorted(ids))
    count, user_ids = rng.randrange(200), [f"u{i}" for i in range(12)]
    columns = [[rng.random() * limit for _ in range(count)] for limit in (1e9, 1e9, 100)]
    interactions = make_interactions(writer.intern(rng.choices(ids, k=count)), *columns, seed)
    users = np.array(rng.choices(range(10), k=count), np.int32)
    states = UserInteractions.group_by_user(user_ids, users, interactions)
    values = UserStateCodec(writer).encode(states)
    assert values[10:] == [None, None]
    decoded = UserStateCodec(reader).decode(user_ids, values)
    assert to_tuples(decoded, reader) == to_tuples(states, writer)


def test_truncated_value_or_corrupt_length_is_an_error():
    codec, rng = UserStateCodec(Vocabulary()), random.Random(0)
    value = encode_state(["one", "two", "one"])
    for size in range(1, len(value)):
        with pytest.raises(ForebayError, match="corrupt value for the user 'u'"):
            codec.decode(["u"], [value[:size]])
    for position in (*range(1, 10), *range(31, 35), *range(56, 60)):
        corrupt = bytearray(value)
        corrupt[position] ^= rng.randrange(8, 256)
        with pytest.raises(ForebayError):
            codec.decode(["u"], [bytes(corrupt)])


@pytest.mark.parametrize(
    ("ids", "columns"),
    [
        (b"a\0cd", {}),
        (b"\0bcd", {}),
        (b"ab\xffd", {}),
        ("aéd".encode(), {}),  # Valid UTF-8 as a whole, but the character spans two ids.
        (b"abcd", {"times": np.nan}),
        (b"abcd", {"times": -np.inf}),
        (b"abcd", {"weights": np.nan}),
        (b"abcd", {"weights": np.inf}),
        (b"abcd", {"weights": -1}),
        (b"abcd", {"weights": 1e12}),  # It overflowed a sum, and then the score accumulator.
    ],
)
def test_invalid_id_time_or_weight_is_an_error_and_interns_nothing(ids, columns):
    codec, valid = UserStateCodec(Vocabulary()), encode_state(["x"])
    invalid = encode_state(["ab", "cd"], **columns)[:-4] + ids
    with pytest.raises(ForebayError, match="the topic holds a corrupt value for the user 'b'"):
        codec.decode(["a", "b", "c"], [valid, invalid, None], "the topic")
    assert not len(codec.vocabulary)


@pytest.mark.parametrize("engine_name", ENGINES)
def test_read_only_decoding_interns_nothing_and_ranks_identically(engine_name):
    rng, vocabulary = random.Random(0), Vocabulary()
    engine, scratch = Engine(EngineConfig(), vocabulary), ScratchBuffers(vocabulary)
    codec, decoder = UserStateCodec(vocabulary), ReadOnlyStateDecoder(vocabulary)
    known_ids, user_ids = [f"item {i}" for i in range(40)], [f"u{i}" for i in range(30)]
    engine.set_items({id: Item(id, (("a", id[-1]),)) for id in known_ids})
    samples = [encode_state(rng.sample(known_ids, 8), times=range(8)) for _ in user_ids]
    engine.set_samples(codec.decode(user_ids, samples))
    engine.refresh_fully()
    all_ids = known_ids + [f"unknown item {i}" for i in range(40)]
    values = [encode_state(rng.choices(all_ids, k=12), times=range(12)) for _ in user_ids]
    values[:3] = None, encode_identity_entry(UserAlias("u", 0)), encode_state(all_ids[-3:])

    size = len(vocabulary)
    decoded = decoder.decode(user_ids, values)
    actual = engine.prepare_and_rank(Query(decoded.interactions, engine_name), scratch)
    assert len(vocabulary) == size

    interned = codec.decode_aggregated(user_ids, values)
    assert decoded.item_ids == vocabulary.get_ids(interned.values["item"])
    expected = engine.prepare_and_rank(Query(interned, engine_name), scratch)
    assert [column.tolist() for column in actual] == [column.tolist() for column in expected]
