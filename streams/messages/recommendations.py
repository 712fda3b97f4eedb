"""The schema of published lists. This module imports no Numba, so consumers start quickly."""

import numpy as np
from msgspec import Raw, Struct
from numpy.typing import NDArray

_SIGNIFICANT_DIGITS = 4
_POWERS_OF_TEN = 10.0 ** np.arange(-12, 13)
_SCALES = np.array([float(10 ** max(0, _SIGNIFICANT_DIGITS - power)) for power in range(-12, 14)])


class ScoredItem(Struct, gc=False):
    item: str
    score: float


class RecommendedItem(ScoredItem, gc=False):
    source: str
    because: str | None


class ScoredItemWithAttributes(ScoredItem, gc=False):
    attributes: Raw


class RecommendedItemWithAttributes(RecommendedItem, gc=False):
    attributes: Raw


class UserList(Struct, gc=False):
    user: str
    items: list[RecommendedItem]
    as_of: float


class SimilarList(Struct, gc=False):
    item: str
    items: list[ScoredItem]


def round_scores(scores: NDArray[np.float32]) -> NDArray[np.float64]:
    """Round to `_SIGNIFICANT_DIGITS`, so that a negligible model change republishes no list."""
    scales = _SCALES[_POWERS_OF_TEN.searchsorted(scores, "right")]
    return np.asarray(np.rint(scores * scales) / scales)
