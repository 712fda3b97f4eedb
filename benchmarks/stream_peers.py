"""Baseline programs for the pipeline benchmarks, each run as a separate process.

    python -m benchmarks.stream_peers PEER BROKER NAME DATA_DIRECTORY

Each reads NAME.interactions, and prints a line when it has loaded its code. The samplers keep 20
items a user, which is less work than Forebay's default user state.
"""

import asyncio
import random
import sys
import time
from typing import Any

import msgspec
from confluent_kafka import Consumer, Producer

RESERVOIR_SIZE = 20


def update_reservoir(seen_count: int, reservoir: list[str], item: str) -> tuple[bool, str | None]:
    """Apply Algorithm R; return whether `item` was kept, and the evicted item if any."""
    if len(reservoir) < RESERVOIR_SIZE:
        reservoir.append(item)
        return True, None
    if (index := random.randrange(seen_count)) >= RESERVOIR_SIZE:
        return False, None
    evicted, reservoir[index] = reservoir[index], item
    return True, evicted


def run_quix(broker: str, name: str, data_directory: str) -> None:
    """Keep reservoirs in RocksDB state with a changelog, and produce one message per event."""
    from quixstreams import Application, State

    def sample_event(event: dict[str, Any], state: State) -> dict[str, Any]:
        user_state = state.get("record") or {"seen": 0, "items": []}
        user_state["seen"] += 1
        kept, evicted = update_reservoir(user_state["seen"], user_state["items"], event["item"])
        state.set("record", user_state)
        return event | {"kept": kept, "evicted": evicted}

    app = Application(
        broker,
        consumer_group=f"{name}.quix",
        auto_offset_reset="earliest",
        state_dir=data_directory,
        loglevel="ERROR",
    )
    frame = app.dataframe(app.topic(f"{name}.interactions"))
    frame.apply(sample_event, stateful=True).to_topic(app.topic(f"{name}.peer-samples"))
    print("loaded", flush=True)
    app.run()


def run_stock_faust(broker: str, name: str, data_directory: str) -> None:
    """Run an agent in the style of Faust's user guide: one table update per event."""
    import faust
    import uvloop

    async def main() -> None:
        app = faust.App(
            f"{name}.faust",
            broker=f"kafka://{broker}",
            store="rocksdb://",
            datadir=data_directory,
            topic_partitions=4,
            web_enabled=False,
            stream_buffer_maxsize=100_000,
            broker_max_poll_records=10_000,
            broker_commit_interval=0.5,
            stream_recovery_delay=0,
            producer_linger=0.05,
        )
        user_states = app.Table("records")

        @app.agent(app.topic(f"{name}.interactions", key_type=str))
        async def sample_events(stream: Any) -> None:
            async for event in stream:
                user_state = user_states.get(event["user"]) or {"seen": 0, "items": []}
                user_state["seen"] += 1
                update_reservoir(user_state["seen"], user_state["items"], event["item"])
                user_states[event["user"]] = user_state

        print("loaded", flush=True)
        await app.start()
        await asyncio.Future()

    uvloop.run(main())


def run_refit(broker: str, name: str, data_directory: str) -> None:
    """Consume Quix's samples, repeatedly refit implicit's cosine model, and publish lists.

    After each round, print the event count and the start, fit and publish times.
    """
    import numpy as np
    from implicit.nearest_neighbours import CosineRecommender
    from scipy.sparse import csr_matrix

    class Change(msgspec.Struct):
        user: str
        item: str
        kept: bool
        evicted: str | None

    decode = msgspec.json.Decoder(Change).decode
    consumer = _create_consumer(broker, f"{name}.peer-samples")
    producer = Producer({"bootstrap.servers": broker, "queue.buffering.max.messages": 0})
    user_indices: dict[str, int] = {}
    item_indices: dict[str, int] = {}
    pairs: list[np.ndarray] = []
    published, event_count = np.zeros((0, 10), np.int32), 0
    print("loaded", flush=True)
    while True:
        start_time, previous_count, changes = time.time(), event_count, []
        while len(messages := consumer.consume(50_000, 0.05)):
            for change in (decode(message.value()) for message in messages):
                user = user_indices.setdefault(change.user, len(user_indices))
                if change.kept:
                    changes += (user, item_indices.setdefault(change.item, len(item_indices)), 1)
                if change.evicted is not None:
                    changes += (user, item_indices[change.evicted], -1)
            event_count += len(messages)
            if len(messages) < 50_000:
                break
        if event_count == previous_count:
            continue
        pairs.append(np.array(changes, np.int32).reshape(-1, 3))
        rows, columns, signs = np.concatenate(pairs).T
        matrix = csr_matrix(
            (signs.astype(np.float64), (rows, columns)), (len(user_indices), len(item_indices))
        )
        matrix.eliminate_zeros()
        model = CosineRecommender(K=100, num_threads=1)
        model.fit(matrix, show_progress=False)
        fit_time = time.time()
        top_items, scores = model.recommend(np.arange(len(user_indices)), matrix, N=10)
        changed = np.ones(len(user_indices), bool)
        changed[: len(published)] = (top_items[: len(published)] != published).any(axis=1)
        published, user_ids, item_ids = top_items, list(user_indices), list(item_indices)
        for user in np.flatnonzero(changed).tolist():
            ranked = zip(top_items[user].tolist(), scores[user].tolist(), strict=True)
            entries = [
                {"item": item_ids[item], "score": score} for item, score in ranked if item >= 0
            ]
            message = msgspec.json.encode({"user": user_ids[user], "items": entries})
            producer.produce(f"{name}.peer-lists", message, user_ids[user])
        producer.flush()
        print(event_count, start_time, fit_time, time.time(), flush=True)


def run_consume_only(broker: str, name: str, data_directory: str) -> None:
    """Only consume and decode, with the fastest common libraries: a throughput upper bound."""

    class Event(msgspec.Struct, gc=False):
        user: str
        item: str
        time: float
        seq: int

    decode, event_count = msgspec.json.Decoder(Event).decode, 0
    consumer = _create_consumer(broker, f"{name}.interactions")
    print("loaded", flush=True)
    while True:
        if batch := [decode(message.value()) for message in consumer.consume(10_000, 0.05)]:
            event_count += len(batch)
            print(event_count, 0, 0, 0, flush=True)


def run_relay(broker: str, name: str, data_directory: str) -> None:
    """Copy each event to an intermediate topic, and from there to an output topic."""
    next_topics = {f"{name}.interactions": f"{name}.peer-samples"}
    next_topics[f"{name}.peer-samples"] = f"{name}.peer-lists"
    consumer = _create_consumer(broker, *next_topics)
    producer = Producer({"bootstrap.servers": broker, "enable.idempotence": True})
    print("loaded", flush=True)
    while True:
        if message := consumer.poll(0.1):
            producer.produce(next_topics[message.topic() or ""], message.value(), message.key())
            producer.poll(0)


def _create_consumer(broker: str, *topics: str) -> Consumer:
    settings = {"auto.offset.reset": "earliest", "fetch.queue.backoff.ms": 10}
    consumer = Consumer({"bootstrap.servers": broker, "group.id": topics[0], **settings})
    consumer.subscribe(list(topics))
    return consumer


if __name__ == "__main__":
    peers = (run_quix, run_stock_faust, run_refit, run_consume_only, run_relay)
    next(peer for peer in peers if peer.__name__ == f"run_{sys.argv[1]}")(*sys.argv[2:])
