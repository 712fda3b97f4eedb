"""Mutation fuzzing: a decoder raises `ForebayError`, or its output is safe for every kernel.

Out-of-bounds accesses are detected only with NUMBA_BOUNDSCHECK=1.
"""

import random
import struct
from contextlib import suppress

import numpy as np
import pytest

from models.catalog.item import Item
from models.config import ENGINES, EngineConfig, UserStateConfig
from models.engine import Engine
from models.errors import ForebayError
from models.interactions.sampler import Sampler
from models.interactions.user_interactions import UserInteractions, make_interactions
from models.kernels.vocabulary import Vocabulary
from models.query import Query, ScratchBuffers
from streams.formats import identity
from streams.formats.catalog import decode_catalog_records, encode_catalog_entry
from streams.formats.partitioning import hash_ids
from streams.formats.routed import EraseUser, MergeUser, RoutedMessage, decode_routed, encode_routed
from streams.formats.user_state import ReadOnlyStateDecoder, UserStateCodec
from streams.state.event_buffer import EventBuffer

ITEM_IDS = [*"abcdefgh", "é", "日本", "long item id 1", "long item id 2"]
EXTREME_WEIGHTS = [0, 1e-45, 1e-20, 100, 1e12]
EXTREME_TIMES = [-1e308, -1, 0, 2**32, 1e308]
BOUNDARY_VALUES = [
    *(bytes([byte]) for byte in (0, 1, 0x61, 0x7F, 0x80, 0x90, 0xA0, 0xC0, 0xFF)),
    *(struct.pack("<i", number) for number in (0, -1, -2, 2**31 - 1, -(2**31))),
    *(struct.pack(layout, number) for layout in ("<f", "<d", ">d") for number in (np.nan, np.inf)),
]


def mutate_bytes(rng, value):
    data = bytearray(value)
    for _ in range(rng.choice([0, 1, 1, 2, 4])):
        position = rng.randrange(len(data) + 1)
        patch = rng.choice([rng.randbytes(1), rng.choice(BOUNDARY_VALUES), b""])
        replaced_size = rng.choice([len(patch)] * 6 + [0, 1, len(data)])
        data[position : position + replaced_size] = patch
    return bytes(data)


class Fuzzer:
    """Feeds mutated values to the decoders, and their output to one long-lived model."""

    def __init__(self, seed):
        self.rng = random.Random(seed)
        self.vocabulary = vocabulary = Vocabulary(1)
        self.sampler = Sampler(UserStateConfig(reservoir=3, recent=2, seen=6), vocabulary)
        self.codec, self.decoder = UserStateCodec(vocabulary), ReadOnlyStateDecoder(vocabulary)
        self.engine = Engine(EngineConfig(engine=self.rng.choice(ENGINES)), vocabulary)
        self.scratch = ScratchBuffers(vocabulary)

    def run_iterations(self, count):
        targets = self.fuzz_state, self.fuzz_routed, self.fuzz_identity, self.fuzz_catalog
        for _ in range(count):
            with suppress(ForebayError):
                self.rng.choice(targets)()

    def generate_events(self):
        rng, count = self.rng, self.rng.randint(1, 8)
        item_ids = rng.choice([rng.sample, rng.choices])(ITEM_IDS, k=count)
        weights = rng.choices([1, 5, *rng.choice([[], [], EXTREME_WEIGHTS])], k=count)
        times = rng.choices([1e9, 1.1e9, *rng.choice([[], [], EXTREME_TIMES])], k=count)
        flags = rng.choices(range(16), k=count)
        return item_ids, make_interactions(
            self.vocabulary.intern(item_ids), times, 0, weights, flags
        )

    def fuzz_state(self):
        user_ids = [f"u{self.rng.randrange(30)}"]
        [value] = self.codec.encode(UserInteractions.from_user("", self.generate_events()[1]))
        values = [mutate_bytes(self.rng, value)]
        decoded = self.decoder.decode(user_ids, values)
        assert len(decoded.item_ids) == len(decoded.interactions.values)
        with suppress(ForebayError):
            self.rank_users(decoded.interactions)
        states = self.codec.decode(user_ids, values)
        events = UserInteractions.from_user(user_ids[0], self.generate_events()[1])
        self.codec.decode(user_ids, self.codec.encode(self.sampler.merge(events, states)))
        self.engine.set_samples(states)

    def fuzz_routed(self):
        item_ids, events = self.generate_events()
        columns = b"u1\0" * len(events), "".join(f"{id}\0" for id in item_ids).encode()
        commands = [EraseUser("u", 1, 2, 3, "v", (4,)), MergeUser("u", "v", 1)]
        value = encode_routed(RoutedMessage(*columns, events.tobytes(), commands, 1.0, 0))
        message = decode_routed(mutate_bytes(self.rng, value), "routed")
        hash_ids([command.user_id for command in message.commands])
        buffer = EventBuffer(self.vocabulary)
        buffer.add_messages([message])
        for user_events in buffer.pop_all():
            keys = [user_id.encode() for user_id in user_events.user_ids]
            values = self.codec.encode(self.sampler.merge(user_events))
            samples = self.codec.encode_samples(keys, values)
            self.engine.set_samples(self.codec.decode(user_events.user_ids, samples))

    def fuzz_identity(self):
        alias = identity.UserAlias("u", 1)
        markers = identity.ErasureMarker(1, 2, 3, (4,)), identity.SharedIdMarker(1, alias, ("v",))
        entry = self.rng.choice([alias, *markers])
        value = mutate_bytes(self.rng, identity.encode_identity_entry(entry))
        identity.check_value_version(value, "the changelog")
        self.decoder.decode(["u"], [value])
        (identity.decode_alias if entry is alias else identity.decode_marker)(value)

    def fuzz_catalog(self):
        rng = self.rng
        paths = tuple(
            tuple(rng.choices("ABC", k=rng.randrange(4))) for _ in range(rng.randrange(3))
        )
        value = mutate_bytes(rng, encode_catalog_entry(Item("title", paths, rng.random() < 0.9)))
        key = mutate_bytes(rng, rng.choice(ITEM_IDS).encode())
        records = [(key, rng.choice([value, value, value, None]))]
        self.engine.set_items(decode_catalog_records(records, "catalog")[0])

    def rank_users(self, interactions):
        rng = self.rng
        self.engine.refresh(1.0, exact=rng.random() < 0.2)
        similar_to = rng.choice([None, None, self.vocabulary.intern([rng.choice(ITEM_IDS)])])
        query = Query(
            interactions, rng.choice(ENGINES), diversity=rng.choice([0, 0.5]), similar_to=similar_to
        )
        items = self.engine.prepare_and_rank(query, self.scratch).items
        assert self.engine.get_known_mask(items[items >= 0]).all()


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("seed", range(5))
def test_mutated_values_are_rejected_or_safe(seed):
    Fuzzer(seed).run_iterations(1000)
