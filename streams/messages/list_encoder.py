"""Encoding of ranked lists as the JSON messages of the output topics."""

from collections.abc import Sequence
from itertools import pairwise

import msgspec
import numpy as np

from models.kernels.arrays import BoolArray, Float64Array
from models.kernels.vocabulary import Vocabulary
from models.query import SOURCES, RankedLists
from streams.messages import recommendations as schema

_encode = msgspec.json.Encoder().encode
_SOURCE_NAMES = np.array(SOURCES, object)


def encode_user_lists(
    user_ids: Sequence[str],
    lists: RankedLists,
    as_of: Float64Array,
    vocabulary: Vocabulary,
    attributes: Sequence[msgspec.Raw] | None = None,
) -> list[bytes]:
    """`attributes` has one JSON object for each item of `lists`, in row-major order."""
    mask = lists.items >= 0
    columns = (
        vocabulary.get_ids(lists.items[mask]),
        schema.round_scores(lists.scores[mask]).tolist(),
        _SOURCE_NAMES.take(lists.sources[mask]).tolist(),
        vocabulary.get_ids(lists.explanation_items[mask]),
    )
    entries: list[schema.RecommendedItem]
    if attributes is None:
        entries = list(map(schema.RecommendedItem, *columns, strict=True))
    else:
        entries = list(map(schema.RecommendedItemWithAttributes, *columns, attributes, strict=True))
    rows = _split_rows(entries, mask)
    return list(map(_encode, map(schema.UserList, user_ids, rows, as_of.tolist(), strict=True)))


def encode_similar_lists(
    item_ids: Sequence[str],
    lists: RankedLists,
    vocabulary: Vocabulary,
    attributes: Sequence[msgspec.Raw] | None = None,
) -> list[bytes]:
    mask = lists.items >= 0
    ids, scores = vocabulary.get_ids(lists.items[mask]), schema.round_scores(lists.scores[mask])
    columns = ids, scores.tolist()
    entries: list[schema.ScoredItem]
    if attributes is None:
        entries = list(map(schema.ScoredItem, *columns, strict=True))
    else:
        entries = list(map(schema.ScoredItemWithAttributes, *columns, attributes, strict=True))
    rows = _split_rows(entries, mask)
    return list(map(_encode, map(schema.SimilarList, item_ids, rows, strict=True)))


def _split_rows[Entry](entries: list[Entry], mask: BoolArray) -> list[list[Entry]]:
    ends = mask.sum(axis=1).cumsum().tolist()
    return [entries[begin:end] for begin, end in pairwise([0, *ends])]
