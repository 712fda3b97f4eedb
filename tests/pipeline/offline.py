"""Generated input, and the lists that a batch build gives for it, with no Kafka."""

import json
import random
import time

import numpy as np

from models.config import EngineConfig, UserStateConfig
from models.engine import Engine
from models.interactions.reservoir import extract_samples
from models.interactions.sampler import Sampler
from models.interactions.user_interactions import UserInteractions, make_interactions
from models.kernels.vocabulary import Vocabulary
from models.query import Query, ScratchBuffers
from streams.messages.config import InputConfig
from streams.messages.decoder import EventDecoder
from streams.messages.items import decode_item
from streams.messages.list_encoder import encode_similar_lists, encode_user_lists

START_TIME = 1_700_000_000
SMALL_CONFIG = UserStateConfig(reservoir=8, recent=4, seen=30)
"""Small enough for the generated users to overflow every part of their state."""
SMALL_FLAGS = ("--reservoir", 8, "--recent", 4, "--seen", 30)


def generate_events(event_count=3000, user_count=80, item_count=120, seed=0):
    """Return events in time order, and a catalog. Each user prefers one of six categories."""
    rng = random.Random(seed)
    event_types = ["view"] * 6 + ["cart", "purchase", "purchase", "dislike"]
    events = []
    for index in range(event_count):
        user = int(user_count * rng.random() ** 2)
        category = user % 6 if rng.random() < 0.8 else rng.randrange(6)
        item = category + 6 * int(item_count // 6 * rng.random() ** 2)
        event = {"user": f"u{user}", "item": f"i{item}", "time": START_TIME + index // 2}
        events.append(event | {"type": rng.choice(event_types)})
    catalog = [
        {
            "item": f"i{n}",
            "title": f"Item {n}",
            "categories": [[f"Aisle {n % 2}", f"Shelf {n % 6}"]],
        }
        for n in range(5, item_count + 5)
    ]
    return events, catalog


def compute_expected_lists(events, catalog=(), user_state_config=None, engine_config=None):
    """Return (user lists, similar lists), as `Cluster.read_settled_lists` gives them."""
    items, users = Vocabulary(), Vocabulary()
    values = [json.dumps(event).encode() for event in events]
    batch = EventDecoder(InputConfig()).decode("", values, [int(time.time() * 1000)] * len(values))
    assert not (batch.rejections or batch.forgets or batch.merges)
    columns = (batch.times, batch.seqs, batch.weights, batch.flags)
    interactions = make_interactions(items.intern(batch.item_ids), *columns)
    sampler = Sampler(user_state_config or UserStateConfig(), items)
    user_indices = users.intern(batch.user_ids)
    grouped = UserInteractions.group_by_user(users.ids, user_indices, interactions)
    states = sampler.aggregate_by_item(sampler.merge(grouped))

    engine, scratch = Engine(engine_config or EngineConfig(), items), ScratchBuffers(items)
    engine.set_items(dict(decode_item(None, json.dumps(item).encode()) for item in catalog))
    engine.set_samples(extract_samples(states))
    engine.refresh_fully()
    user_lists = engine.rank(Query(states), scratch)
    user_messages = encode_user_lists(users.ids, user_lists, states.get_latest_times(), items)
    item_indices = np.arange(len(items), dtype=np.int32)
    item_indices = item_indices[engine.get_known_mask(item_indices)]
    item_ids = items.get_ids(item_indices)
    query = Query(UserInteractions.empty([""] * len(item_ids)), similar_to=item_indices)
    item_messages = encode_similar_lists(item_ids, engine.rank(query, scratch), items)
    return (
        dict(zip(users.ids, map(json.loads, user_messages), strict=True)),
        dict(zip(item_ids, map(json.loads, item_messages), strict=True)),
    )
