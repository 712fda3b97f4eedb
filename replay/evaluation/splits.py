"""The interface between an evaluation protocol and a recommender."""

from typing import NamedTuple, Protocol, Self

import numpy as np
from numpy.typing import ArrayLike

from models.interactions.user_interactions import UserInteractions
from models.kernels.arrays import Int32Array
from replay.evaluation.event_log import EventLog


class EventBatch(NamedTuple):
    """Events grouped by user. `user_indices` index `EventLog.user_ids`."""

    user_indices: Int32Array
    events: UserInteractions

    @classmethod
    def from_all_users(cls, events: UserInteractions) -> Self:
        return cls(np.arange(len(events), dtype=np.int32), events)

    @classmethod
    def from_log_range(cls, log: EventLog, start: int, end: int) -> Self:
        user_indices, inverse = np.unique(log.user_indices[start:end], return_inverse=True)
        user_ids = [log.user_ids[index] for index in user_indices.tolist()]
        rows, interactions = inverse.astype(np.int32), log.interactions[start:end]
        return cls(user_indices, UserInteractions.group_by_user(user_ids, rows, interactions))

    def take(self, rows: ArrayLike) -> EventBatch:
        return EventBatch(self.user_indices[np.asarray(rows)], self.events.take(rows))


class TrainTestSplit(NamedTuple):
    """A test case has its user's events since `train`: a query may use them, the model may not."""

    train: EventBatch
    test_cases: EventBatch
    ground_truth: UserInteractions


class Recommender(Protocol):
    def learn(self, batch: EventBatch) -> None: ...

    def recommend(self, test_cases: EventBatch, list_size: int) -> dict[str, Int32Array]:
        """Return one list per test case, padded with -1, for each variant of the model."""
