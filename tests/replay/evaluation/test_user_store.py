import numpy as np

from models.config import UserStateConfig
from models.interactions.sampler import Sampler
from replay.evaluation.splits import EventBatch
from replay.evaluation.user_store import InMemoryUserStore
from tests.replay.evaluation.logs import generate_random_events, make_event_log


def test_incremental_states_equal_batch_states():
    log = make_event_log(generate_random_events(0))
    sampler = Sampler(UserStateConfig(reservoir=5, recent=3, seen=12), log.vocabulary)
    store = InMemoryUserStore(sampler, len(log.user_ids))
    for start in range(0, len(log), 25):
        store.preview_events(EventBatch.from_log_range(log, 0, len(log)))
        actual = store.apply_events(batch := EventBatch.from_log_range(log, start, start + 25))
        expected = sampler.aggregate_by_item(
            sampler.merge(log.truncate(start + 25).group_by_user())
        ).take(batch.user_indices)
        assert np.array_equal(actual.offsets, expected.offsets)
        assert np.array_equal(actual.values, expected.values)
