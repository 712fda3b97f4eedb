"""Exponentially decayed item counts, by event time.

An item's *decayed count* is the sum over its sample entries of weight * 2 ** (-age / half-life),
where age is relative to the newest entry of any sample. Its *popularity* adds a prior proportional
to its share of all entries, so a few new events cannot outweigh a long or undated history.
"""

from typing import NamedTuple

import numpy as np

from models.config import PopularConfig
from models.interactions.sample_store import SampleStore
from models.item_similarity.similarity import compute_damping
from models.kernels.arrays import (
    Float32Array,
    Int32Array,
    Int64Array,
    StructuredArray,
    resize_array,
)
from models.kernels.jit import jit, jit_inline

ITEM_FACTORS_DTYPE = np.dtype([("trend_factor", "f4"), ("novelty_factor", "f4")])
"""Score multipliers: for a decayed count above the item's long-term share, and for few users."""

_EPOCH_HALF_LIVES = 12
"""Entries are summed relative to the start of their decay epoch. Only two epochs are kept."""
_SCALE = 1 << 16
_PRIOR_COUNT = 2500
_MAX_PRIOR_SHARE = 0.03
"""The prior weighs as much as `_PRIOR_COUNT` new events, or this share of all entries if less."""


class PopularityStats(NamedTuple):
    decayed_counts: Float32Array
    sample_counts: Int32Array
    decayed_total: float
    entry_count: int


class DecayedCounts:
    """The sums are in fixed point, so removing an entry exactly reverses adding it."""

    def __init__(self, config: PopularConfig, samples: SampleStore) -> None:
        self._samples, self._half_life = samples, config.half_life_days * 86400
        self._epoch, self._sums = self._compute_sums()
        self.latest_time = 0
        """The time of the newest entry, as of the last `refresh_stats`."""
        samples.vocabulary.on_resize(self._resize)

    @property
    def nbytes(self) -> int:
        return self._sums.nbytes

    def record_changes(self, changes: StructuredArray) -> None:
        epoch = self._get_epoch(int(changes["time"].max()))
        if epoch > self._epoch:
            self._sums[:, 0] = self._sums[:, 1] if epoch == self._epoch + 1 else 0
            self._sums[:, 1] = 0
            self._epoch = epoch
        _add_changes(changes, self._half_life, self._epoch, self._sums)

    def refresh_stats(self) -> PopularityStats:
        samples, latest_time = self._samples, self._samples.get_latest_time()
        self.latest_time = latest_time
        if self._get_epoch(latest_time) < self._epoch:
            # Every entry of the latest epoch was removed, which is rare enough for a full pass.
            self._epoch, self._sums = self._compute_sums()
        item_count = len(samples.vocabulary)
        sums = (self._sums[:item_count, 0] >> _EPOCH_HALF_LIVES) + self._sums[:item_count, 1]
        scale = 2 ** (self._epoch * _EPOCH_HALF_LIVES - latest_time / self._half_life) / _SCALE
        decayed, total = (sums * scale).astype(np.float32), int(sums.sum()) * scale
        sample_counts = samples.item_counts[:item_count].copy()
        return PopularityStats(decayed, sample_counts, total, max(samples.entry_count, 1))

    def _compute_sums(self) -> tuple[int, Int64Array]:
        """Return the latest epoch, and by item the sums of the previous and of that epoch."""
        epoch, rows = self._get_epoch(self._samples.get_latest_time()), self._samples.rows
        sums = np.zeros((self._samples.vocabulary.capacity, 2), np.int64)
        _add_samples(rows.values, rows.row_ranges, self._half_life, epoch, sums)
        return epoch, sums

    def _get_epoch(self, time: int) -> int:
        return int(time / self._half_life / _EPOCH_HALF_LIVES)

    def _resize(self, capacity: int) -> None:
        self._sums = resize_array(self._sums, capacity)


@jit_inline
def score_item(stats: PopularityStats, item: int, factors: np.void) -> tuple[float, float, float]:
    """Write the item's `factors`, and return `(popularity, category_score, trending_score)`.

    Popularities sum to 1. The trending score is positive if the decayed count exceeds its
    expectation by more than one standard deviation.
    """
    decayed_count, count = stats.decayed_counts[item], stats.sample_counts[item]
    share = count / stats.entry_count
    prior = min(_PRIOR_COUNT, _MAX_PRIOR_SHARE * stats.entry_count)
    smoothed, total = decayed_count + prior * share, stats.decayed_total + prior
    factors["trend_factor"] = np.float32((smoothed + 2) / (total * share + 2)) ** np.float32(0.2)
    factors["novelty_factor"] = np.float32((count + 20) / 30) ** np.float32(-0.4)
    expected = stats.decayed_total * share
    excess = max(decayed_count - expected - np.sqrt(expected + 1), 0)
    excess_share = excess / (stats.decayed_total + _PRIOR_COUNT)
    popularity, damping = smoothed / total, compute_damping(count)
    category_score = _raise_to_three_quarters(popularity + 1 / stats.entry_count) * damping
    return popularity, category_score, _raise_to_three_quarters(excess_share) * damping


@jit_inline
def _raise_to_three_quarters(value: float) -> float:
    return float(np.sqrt(value * np.sqrt(value)))


@jit_inline
def _add_entry(entry: np.void, sign: int, half_life: float, epoch: int, sums: Int64Array) -> None:
    half_lives = entry["time"] / half_life
    entry_epoch = int(half_lives / _EPOCH_HALF_LIVES)
    if entry_epoch >= epoch - 1:
        growth = np.exp2(half_lives - entry_epoch * _EPOCH_HALF_LIVES)
        amount = int(entry["weight"] * _SCALE * growth)
        sums[entry["item"], entry_epoch - epoch + 1] += sign * amount


@jit
def _add_changes(changes: StructuredArray, half_life: float, epoch: int, sums: Int64Array) -> None:
    for position in range(len(changes)):
        _add_entry(changes[position], max(changes[position]["sign"], -1), half_life, epoch, sums)


@jit
def _add_samples(
    entries: StructuredArray, rows: StructuredArray, half_life: float, epoch: int, sums: Int64Array
) -> None:
    for user in range(len(rows)):
        for position in range(rows[user]["start"], rows[user]["start"] + rows[user]["length"]):
            _add_entry(entries[position], 1, half_life, epoch, sums)
