import random

import pytest

from models.interactions.user_interactions import make_interactions
from models.kernels.string_array import encode_strings
from models.kernels.vocabulary import Vocabulary
from streams.formats.routed import RoutedMessage
from streams.state.event_buffer import EventBuffer


def make_message(events, received_time=0.0):
    user_ids, item_ids, seqs = zip(*events, strict=True)
    interactions = make_interactions(Vocabulary().intern(item_ids), seqs=seqs).tobytes()
    user_data, item_data = (encode_strings(ids).data.tobytes() for ids in (user_ids, item_ids))
    return RoutedMessage(user_data, item_data, interactions, [], received_time, 0)


def list_events(chunks, vocabulary):
    return [
        (user_id, vocabulary.ids[item_index], seq)
        for chunk in chunks
        for index, user_id in enumerate(chunk.user_ids)
        for item_index, seq in chunk[index][["item", "seq"]].tolist()
    ]


@pytest.mark.parametrize("seed", range(10))
def test_every_event_is_popped_once_by_user_and_in_order_of_arrival(seed):
    rng, vocabulary = random.Random(seed), Vocabulary()
    buffer, buffered = EventBuffer(vocabulary), []
    user_ids = [f"u{index}" for index in range(rng.choice([3, 2000]))]
    for iteration in range(30):
        events = [
            (rng.choice(user_ids), f"i{rng.randrange(50)}", 1000 * iteration + index)
            for index in range(rng.randint(2, 600))
        ]
        buffer.add_messages([make_message(events[:1]), make_message(events[1:])])
        buffered += events
        if rng.random() < 0.4:
            requested = [*rng.choices(user_ids, k=3), "unknown user"]
            actual = list_events(buffer.pop_users(requested), vocabulary)
            assert sorted(actual) == sorted(event for event in buffered if event[0] in requested)
            buffered = [event for event in buffered if event[0] not in requested]
        if rng.random() < 0.2 or iteration == 29:
            expected = sorted(buffered, key=lambda event: event[0])
            assert list_events(buffer.pop_all(), vocabulary) == expected
            assert (buffer.event_count, buffer.first_added_at) == (0, 0)
            buffered = []


def test_a_buffer_is_full_once_it_has_many_events_per_user():
    buffer = EventBuffer(Vocabulary())
    buffer.add_messages([make_message([(f"u{index}", "i", 0) for index in range(100)], 4)])
    assert not buffer.is_full
    buffer.add_messages([make_message([("u0", "i", seq) for seq in range(1500)], 20)])
    assert buffer.is_full
    assert buffer.mean_timestamp == 19
