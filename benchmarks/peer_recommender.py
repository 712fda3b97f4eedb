"""Adapts a baseline to the evaluation protocols, with Forebay's exclusions and list size."""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from benchmarks.peer_models import Scorer, build_matrix, fit_popularity
from models.config import UserStateConfig
from models.interactions.sampler import Sampler
from models.interactions.user_interactions import InteractionArray, UserInteractions
from models.kernels.arrays import Int32Array, Int64Array
from models.kernels.jit import jit
from replay.evaluation.event_log import EventLog
from replay.evaluation.splits import EventBatch
from replay.evaluation.user_store import InMemoryUserStore

_CHUNK_SIZE = 1024


class PeerRecommender:
    """Refits every `refit_interval` batches, and returns one list per value in `decays`.

    Unfilled positions are backfilled with recently popular items, as in Forebay.
    """

    def __init__(
        self,
        log: EventLog,
        fit: Callable[[UserInteractions, int], Scorer],
        decays: tuple[float, ...],
        half_life_days: float,
        refit_interval: int,
    ) -> None:
        unbounded = UserStateConfig(reservoir=0, recent=0, seen=len(log))
        self._user_store = InMemoryUserStore(Sampler(unbounded, log.vocabulary), len(log.user_ids))
        self._all_users = EventBatch.from_all_users(UserInteractions.empty(log.user_ids))
        self._item_count = len(log.vocabulary)
        self._fit, self._decays, self._refit_interval = fit, decays, refit_interval
        self._half_life_days = half_life_days
        self._batch_count = 0

    def learn(self, batch: EventBatch) -> None:
        self._user_store.apply_events(batch)
        if self._batch_count % self._refit_interval == 0:
            train = self._user_store.preview_events(self._all_users)
            self._score_items = self._fit(train, self._item_count)
            self._score_popularity = fit_popularity(train, self._item_count, self._half_life_days)
        self._batch_count += 1

    def recommend(self, test_cases: EventBatch, list_size: int) -> dict[str, Int32Array]:
        interactions = self._user_store.preview_events(test_cases)
        lists = {
            str(decay): np.empty((len(interactions), list_size), np.int32) for decay in self._decays
        }
        for begin in range(0, len(interactions), _CHUNK_SIZE):
            chunk = interactions.take(np.arange(begin, min(begin + _CHUNK_SIZE, len(interactions))))
            for decay in self._decays:
                query = build_matrix(chunk, self._item_count, decay)
                scores = np.array(self._score_items(query))
                popularity = self._score_popularity(query)[0].copy()
                _select_top_items(
                    scores, popularity, chunk.offsets, chunk.values, lists[str(decay)][begin:]
                )
        return lists


@jit
def _select_top_items(
    scores: NDArray[np.float32],
    popularity: NDArray[np.float32],
    offsets: Int64Array,
    interactions: InteractionArray,
    lists: Int32Array,
) -> None:
    """Write each row's top unseen items to `lists`; `popularity` breaks ties."""
    list_size = lists.shape[1]
    for row in range(len(scores)):
        for index in range(offsets[row], offsets[row + 1]):
            scores[row, interactions[index]["item"]] = -np.inf
        top_keys = [(-np.inf, np.inf)] * list_size
        lists[row] = -1
        for item in range(scores.shape[1]):
            key, position = (float(scores[row, item]), float(popularity[item])), list_size - 1
            if key > top_keys[position]:
                while position > 0 and key > top_keys[position - 1]:
                    top_keys[position] = top_keys[position - 1]
                    lists[row, position] = lists[row, position - 1]
                    position -= 1
                top_keys[position], lists[row, position] = key, item
