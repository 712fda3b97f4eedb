"""Input that never pauses."""

import json
import random
import threading
from contextlib import contextmanager
from itertools import count

from confluent_kafka import Producer

from streams.kafka.topics import ensure_input_topics

INTERVAL_SECONDS = 0.02


@contextmanager
def run_continuous_input(connection, events_per_second=500, item_updates=False):
    """Views of the items `busy0` to `busy49`, with some logins, for as long as the block lasts."""
    ensure_input_topics(connection)
    producer, stopped, rng = (
        Producer(connection.get_confluent_config()),
        threading.Event(),
        random.Random(0),
    )

    def send(suffix, message):
        producer.produce(connection.get_topic(suffix), json.dumps(message))

    def run():
        for step in count():
            for _ in range(max(1, int(events_per_second * INTERVAL_SECONDS))):
                user, item = f"busy user {rng.randrange(2000)}", f"busy{rng.randrange(50)}"
                send("interactions", {"user": user, "item": item, "type": "view"})
            send("interactions", {"user": user, "type": "merge", "from": f"busy visit {step}"})
            if item_updates:
                send("item-updates", {"item": "busy0", "available": step % 2 == 0})
            producer.poll(0)
            if stopped.wait(INTERVAL_SECONDS):
                return

    thread = threading.Thread(target=run)
    thread.start()
    try:
        yield
        assert thread.is_alive()
    finally:
        stopped.set()
        thread.join()
        assert producer.flush(30) == 0
