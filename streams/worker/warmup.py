"""Loads or compiles every kernel at startup: compiling later would exceed the session timeout."""

import numpy as np

from models.catalog.item import Item
from models.catalog.warmup import warm_up_catalog
from models.config import ENGINES
from models.engine import Engine
from models.expressions.expression import parse_expression
from models.interactions.reservoir import extract_samples
from models.interactions.sampler import Sampler
from models.interactions.user_interactions import UserInteractions, make_interactions
from models.kernels.string_array import encode_strings
from models.kernels.vocabulary import Vocabulary
from models.placement import Placement
from models.query import Query, ScratchBuffers
from streams.config.worker import WorkerConfig
from streams.formats.partitioning import hash_ids
from streams.formats.routed import RoutedMessage, decode_routed, encode_routed
from streams.formats.user_state import ReadOnlyStateDecoder, UserStateCodec
from streams.kafka.repartition_producer import gather_strings
from streams.state.event_buffer import EventBuffer
from streams.state.published_lists import PublishedListCache


def warm_up(config: WorkerConfig) -> None:
    vocabulary = Vocabulary(1)
    sampler, engine = Sampler(config.record, vocabulary), Engine(config.model, vocabulary)
    user_ids = [f"user {index % 40}" for index in range(400)]
    item_ids = [f"item {index * index % 37}" for index in range(400)]
    items = vocabulary.intern(item_ids)
    user_data, item_data = (encode_strings(ids).data.tobytes() for ids in (user_ids, item_ids))
    interactions = make_interactions(items, np.arange(len(items))).tobytes()
    message = encode_routed(RoutedMessage(user_data, item_data, interactions, [], 0.0, 0))
    buffer, codec = EventBuffer(vocabulary), UserStateCodec(vocabulary)
    buffer.add_messages([decode_routed(message, "the warm-up")])
    [events] = buffer.pop_all()
    user_ids, values = events.user_ids, codec.encode(sampler.merge(events))
    users = codec.decode_aggregated(user_ids, values)
    hash_ids(user_ids)
    gather_strings(*encode_strings(user_ids), np.arange(2))

    engine.set_items({item: Item(item, (("a", item[-1]),)) for item in vocabulary.ids})
    for update in (users, users.take([0]), UserInteractions.empty(user_ids[:20]), users):
        engine.set_samples(extract_samples(update))
        engine.refresh(1.0)
        engine.refresh_fully()
    warm_up_catalog()
    parse_expression("TRUE")  # Imports sqlglot.
    engine.set_items({item_ids[0]: Item(available=False)})
    engine.refresh_fully()
    scratch = ScratchBuffers(vocabulary)
    for name in ENGINES:
        engine.prepare_and_rank(Query(users, name, diversity=0.5, categories=["a"]), scratch)
        engine.prepare_and_rank(Query(users.take([0]), name, similar_to=items[:1]), scratch)
    placement = Placement(filter="item != ''", boost="2", explore=0.5, max_per={"category": 1})
    engine.prepare_and_rank(Query(users, list_size=100, placement=placement), scratch)
    engine.find_similar_users(users.take([0]))
    keys, cache = list(map(str.encode, user_ids)), PublishedListCache()
    lists, times = engine.prepare_and_rank(Query(users), scratch), users.get_latest_times()
    cache.update_lists(keys, lists, times, exact=True)
    list(cache.find_containing(np.zeros(1, np.uint8)))
    cache.count_hits(keys, items[: len(keys)], times)
    ReadOnlyStateDecoder(vocabulary).decode(user_ids, values)
