"""Ranks a batch of users or items, and queues the lists that changed."""

import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import compress
from time import monotonic
from typing import NamedTuple

import numpy as np

from models.engine import Engine
from models.interactions.reservoir import extract_samples
from models.interactions.sampler import Sampler
from models.interactions.user_interactions import UserInteractions
from models.kernels.arrays import Float64Array
from models.placement import DEFAULT_PLACEMENT
from models.query import Query, ScratchBuffers
from streams.formats.identity import decode_alias
from streams.formats.report import Counts
from streams.formats.routed import ExpireUser
from streams.formats.user_state import UserStateCodec
from streams.kafka.repartition_producer import RepartitionProducer
from streams.kafka.topics import SIMILAR_OUTPUT_SUFFIX
from streams.messages.list_encoder import encode_similar_lists, encode_user_lists
from streams.messages.recommendations import round_scores
from streams.publishing.jobs import ItemRefreshJob, Job, UserRefreshJob
from streams.publishing.outputs import ListOutputs
from streams.runtime.scheduling import TIME_SLICE_SECONDS, yield_to_event_loop

_PREPARATION_SLICE_SECONDS = 5 * TIME_SLICE_SECONDS


class _Batch(NamedTuple):
    """The inputs of a job. They are valid only until the next yield to the event loop."""

    keys: list[bytes]
    as_of: Float64Array
    queries: dict[str, Query]
    """By topic suffix."""
    users: UserInteractions
    stored_values: Sequence[bytes | None] = ()


@dataclass
class ListPublisher:
    engine: Engine
    outputs: ListOutputs
    sampler: Sampler
    codec: UserStateCodec
    repartition_producer: RepartitionProducer
    counts: Counts
    expiry_seconds: float
    """Users who are inactive for longer are expired. 0 disables expiry."""

    def __post_init__(self) -> None:
        self._scratch = ScratchBuffers(self.engine.vocabulary)

    @property
    def problem(self) -> str | None:
        if not self.engine.can_rank:
            return "the engine tpr needs items with categories; send them with `forebay catalog`"
        return self.outputs.topics.problem

    async def publish_lists(self, job: Job) -> None:
        """Queue a user's lists of all topics without yielding, so that one commit has them all."""
        if not self.engine.can_rank:
            return  # the catalog's arrival starts a full refresh
        batch, deadline = self._load_batch(job), monotonic() + _PREPARATION_SLICE_SECONDS
        has_yielded = False
        for _ in self._prepare_queries(batch):
            if monotonic() > deadline:
                await yield_to_event_loop()
                if job.partition.is_revoked:
                    return
                has_yielded, deadline = True, monotonic() + TIME_SLICE_SECONDS
        if has_yielded:  # a user may have been erased, or a placement changed
            for _ in self._prepare_queries(batch := self._load_batch(job)):
                pass
        if isinstance(job, UserRefreshJob):
            self._inspect_users(job, batch)
        for suffix, query in batch.queries.items():
            self._publish_to_topic(job, batch, suffix, query)

    def _prepare_queries(self, batch: _Batch) -> Iterator[None]:
        """Build what a placement's engine needs, if that is not the configured engine."""
        for query in batch.queries.values():
            yield from self.engine.prepare_query(query)

    def _load_batch(self, job: Job) -> _Batch:
        if isinstance(job, UserRefreshJob):
            return self._load_users(job)
        return self._load_items(job)

    def _load_users(self, job: UserRefreshJob) -> _Batch:
        partition, keys = job.partition, job.keys
        values: list[bytes | None] = []
        if (states := partition.get_cached_states(keys)) is not None:
            users = self.sampler.aggregate_by_item(states)
        else:
            values = partition.store.get_values(keys)
            users = self.codec.decode_aggregated([key.decode() for key in keys], values)
        if not (has_state := users.lengths > 0).all():
            users, keys = users.take(np.flatnonzero(has_state)), list(compress(keys, has_state))
        queries = {
            suffix: Query(users, placement=name)
            for suffix, name in self.outputs.topics.placement_names.items()
            if job.topic_suffixes is None or suffix in job.topic_suffixes
        }
        return _Batch(keys, users.get_latest_times(), queries, users, values)

    def _load_items(self, job: ItemRefreshJob) -> _Batch:
        """Also delete the lists of the items that are no longer known."""
        partition, vocabulary = job.partition, self.engine.vocabulary
        known_mask = self.engine.get_known_mask(job.item_indices)
        for key in map(str.encode, vocabulary.get_ids(job.item_indices[~known_mask])):
            if key in partition.similar_lists:
                partition.similar_lists.remove_key(key)
                partition.producer.enqueue(SIMILAR_OUTPUT_SUFFIX, [key], [None])
        item_indices = job.item_indices[known_mask]
        keys = list(map(str.encode, vocabulary.get_ids(item_indices)))
        users = UserInteractions.empty([""] * len(keys))
        query = Query(users, similar_to=item_indices, placement=DEFAULT_PLACEMENT)
        return _Batch(keys, np.zeros(len(keys)), {SIMILAR_OUTPUT_SUFFIX: query}, users)

    def _inspect_users(self, job: UserRefreshJob, batch: _Batch) -> None:
        """Add the users to the job's coverage, and expire the inactive ones."""
        users = batch.users
        if job.coverage:
            job.coverage.sampled_count += len(extract_samples(users).values)
            job.coverage.interaction_count += len(users.values)
        if self.expiry_seconds:
            cutoff = time.time() - self.expiry_seconds
            inactive = list(compress(users.user_ids, batch.as_of < cutoff))
            # An alias expires with its target, who may never have had any state.
            aliases = map(decode_alias, batch.stored_values)
            inactive += [alias.user_id for alias in aliases if alias and alias.time < cutoff]
            self.repartition_producer.send_commands([ExpireUser(user, cutoff) for user in inactive])

    def _publish_to_topic(self, job: Job, batch: _Batch, suffix: str, query: Query) -> None:
        engine, partition, vocabulary = self.engine, job.partition, self.engine.vocabulary
        lists = engine.rank(query, self._scratch)
        lists = lists._replace(scores=round_scores(lists.scores).astype(np.float32))
        listed_items = self.outputs.get_listed_items(str(query.placement))
        listed_items.set_fields(engine.resolve_placement(query).fields)
        field_digests = listed_items.record_lists(lists.items)
        cache = partition.published_lists[suffix]
        changed = cache.update_lists(batch.keys, lists, batch.as_of, job.exact, field_digests)
        if not len(changed):
            return
        keys, lists = [batch.keys[index] for index in changed.tolist()], lists.take(changed)
        ids, attributes = list(map(bytes.decode, keys)), listed_items.encode_attributes(lists.items)
        if suffix == SIMILAR_OUTPUT_SUFFIX:
            messages = encode_similar_lists(ids, lists, vocabulary, attributes)
            self.counts.similar_lists += len(messages)
        else:
            messages = encode_user_lists(ids, lists, batch.as_of[changed], vocabulary, attributes)
            self.counts.lists += len(messages)
        partition.producer.enqueue(suffix, keys, messages)
