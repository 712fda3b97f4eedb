"""The units of work that the scheduler passes to the publisher."""

from collections.abc import Collection
from dataclasses import dataclass
from typing import NamedTuple

from models.kernels.arrays import Int32Array
from streams.state.partition import PartitionState

JOB_SIZE = 128


@dataclass
class SampleCoverage:
    sampled_count: int = 0
    interaction_count: int = 0


class UserRefreshJob(NamedTuple):
    partition: PartitionState
    keys: list[bytes]
    exact: bool
    """Publish a list even if only its scores have changed."""
    coverage: SampleCoverage | None = None
    """The totals of a full refresh pass, to which the publisher adds these users."""
    topic_suffixes: Collection[str] | None = None
    """The output topics to rank for; None means all that receive users' lists."""


class ItemRefreshJob(NamedTuple):
    partition: PartitionState
    item_indices: Int32Array
    exact: bool


type Job = UserRefreshJob | ItemRefreshJob
