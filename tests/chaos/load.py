"""Produces a steady stream of events during a fault, and checks the resulting lists."""

import json
import threading
import time

from confluent_kafka import Producer

from tests.pipeline.cluster import wait_until
from tests.pipeline.offline import (
    SMALL_CONFIG,
    SMALL_FLAGS,
    START_TIME,
    compute_expected_lists,
    generate_events,
)

EVENTS_PER_SECOND = 400


class Load:
    """Produces events during the `with` block. Some of its users are erased, and some merged."""

    def __init__(self, cluster, seconds=100):
        self.cluster = cluster
        self.events, self.catalog = generate_events(
            EVENTS_PER_SECOND * seconds,
            user_count=EVENTS_PER_SECOND * seconds // 30,
            item_count=300,
        )
        self.catalog[3]["available"] = False
        self.sent_count, self._expected_events, self._errors = 0, [], []
        self._stop = threading.Event()
        self._thread = threading.Thread(target=self._produce_events)

    def start_worker(self, name="a", *flags, **options):
        return self.cluster.start(*SMALL_FLAGS, *flags, name=name, **options)

    def __enter__(self):
        self.cluster.send_items(self.catalog)
        self._thread.start()
        return self

    def __exit__(self, error_type, *_):
        self.stop()
        if error_type is None:
            self.assert_consistent()

    def stop(self):
        self._stop.set()
        self._thread.join()

    def wait_for_events(self, event_count=EVENTS_PER_SECOND):
        """Wait until `event_count` more events have been produced."""
        target_count = min(self.sent_count + event_count, len(self.events))
        wait_until(lambda: self.sent_count >= target_count)

    def assert_consistent(self):
        assert not self._errors, self._errors
        assert self.cluster.read_settled_lists() == compute_expected_lists(
            self._expected_events, self.catalog, SMALL_CONFIG
        )
        latest_as_of = {}
        for user, value in self.cluster.read_messages("recommendations"):
            if value is not None:
                as_of = json.loads(value)["as_of"]
                assert as_of >= latest_as_of.get(user, 0), f"as_of decreased in a list of {user}"
                latest_as_of[user] = as_of

    def _produce_events(self):
        producer_config = {"enable.idempotence": True, "delivery.report.only.error": True}
        producer_config["on_delivery"] = lambda error, _: self._errors.append(error)
        producer = Producer(self.cluster.connection.get_confluent_config() | producer_config)
        topic = self.cluster.connection.get_topic("interactions")
        for index, event in enumerate(self.events):
            if index % 10 == 0 and self._stop.wait(10 / EVENTS_PER_SECOND):
                break
            for message in self._make_messages(index, event):
                producer.produce(topic, json.dumps(message))
            producer.poll(0)
            self.sent_count = index + 1
        producer.flush()

    def _make_messages(self, index, event):
        """Return the messages for `event`, and record it if the final state must contain it."""
        if index % 97 == 0:
            erased_user = f"erased {index}"
            return [
                event | {"user": erased_user},
                {"user": erased_user, "type": "forget", "time": time.time()},
            ]
        self._expected_events.append(event)
        if index % 89 == 0:
            session_id = f"session {index}"
            merge = {"user": event["user"], "type": "merge", "from": session_id, "time": START_TIME}
            return [event | {"user": session_id}, merge]
        return [event]
