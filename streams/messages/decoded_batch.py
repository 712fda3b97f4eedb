"""The result of decoding a batch of event records."""

from collections import Counter
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray


class ForgetRequest(NamedTuple):
    user_id: str
    time: float
    has_explicit_time: bool
    """False if `time` is the time of receipt."""
    preceding_event_count: int
    """The number of interactions before it in the batch."""
    account_id: str = ""
    """If `user_id` is the `anonymous_id` of an account's request, that account."""


class MergeRequest(NamedTuple):
    """Merge the state of `source_id` into that of `user_id`."""

    user_id: str
    source_id: str
    time: float


class Rejection(NamedTuple):
    record_index: int
    reason: str
    detail: str


@dataclass(slots=True)
class DecodedBatch:
    """Interactions as columns, in record order, and the batch's other contents."""

    user_ids: list[str]
    item_ids: list[str]
    times: NDArray[np.float64]
    seqs: NDArray[np.int64]
    weights: NDArray[np.float32]
    flags: NDArray[np.uint8]
    forgets: list[ForgetRequest]
    merges: list[MergeRequest]
    """In time order. Of a repeated pair of ids, only the earliest and the latest."""
    rejections: list[Rejection]
    ignored_count: int
    """The number of unrelated records, and of events whose type does not express interest."""
    unknown_types: Counter[str]
