"""Vectors of SQL values. One of length 1 broadcasts against one of any length.

A number vector is a `Float64Array` in which NaN is NULL.
"""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from models.kernels.arrays import BoolArray, Float64Array

_TRUE = np.ones(1, np.bool_)


class Booleans(NamedTuple):
    """NULL is neither true nor false. Most filters need only `is_true`, so the rest is lazy."""

    is_true: BoolArray
    compute_is_false: Callable[[], BoolArray]


class Texts(NamedTuple):
    """Dictionary-encoded. The code -1 is NULL."""

    codes: NDArray[np.integer]
    dictionary: Sequence[str]

    def compact(self) -> Texts:
        """Return the same values, with only the dictionary entries that `codes` refers to."""
        if len(self.dictionary) > 8 * len(self.codes):
            used_codes, codes = np.unique(self.codes, return_inverse=True)
            if len(used_codes) and used_codes[0] < 0:
                used_codes, codes = used_codes[1:], codes - 1
        else:
            is_used = np.zeros(len(self.dictionary) + 1, np.bool_)
            is_used[self.codes] = True
            used_codes, new_codes = np.flatnonzero(is_used[:-1]), is_used.cumsum() - 1
            new_codes[-1] = -1
            codes = new_codes.take(self.codes)
        return Texts(codes, [self.dictionary[code] for code in used_codes.tolist()])

    def apply_function(self, function: Callable[[str], str]) -> Texts:
        codes, dictionary = self.compact()
        return Texts(codes, list(map(function, dictionary)))

    def apply_predicate(self, predicate: Callable[[str], object]) -> Booleans:
        codes, dictionary = self.compact()
        matches = np.array([*map(bool, map(predicate, dictionary)), False]).take(codes)
        return make_booleans(matches, lambda: codes >= 0)


type Values = Booleans | Texts | Float64Array


def make_booleans(
    is_true: BoolArray, compute_is_not_null: Callable[[], BoolArray] = lambda: _TRUE
) -> Booleans:
    """`is_true` must be False where the value is NULL."""
    return Booleans(is_true, lambda: compute_is_not_null() > is_true)


def make_boolean(value: bool | None) -> Booleans:
    return Booleans(np.array([value is True]), lambda: np.array([value is False]))


def make_scalar(value_type: str, value: Any) -> Values:
    if value_type == "number":
        return np.array([np.nan if value is None else value])
    if value_type == "boolean":
        return make_boolean(value)
    return Texts(np.array([-1]), ()) if value is None else Texts(np.array([0]), (value,))


def get_null_mask(values: Values) -> BoolArray:
    if isinstance(values, Booleans):
        return ~(values.is_true | values.compute_is_false())
    return values.codes < 0 if isinstance(values, Texts) else np.isnan(values)


def encode_ordinals(vectors: Sequence[Any]) -> tuple[Sequence[Float64Array], list[str]]:
    """Map `vectors` of one type to numbers in the same order, so operators need only numbers.

    Also return the dictionary that `decode_ordinals` needs for text.
    """
    if isinstance(vectors[0], Booleans):
        return [np.where(get_null_mask(v), np.nan, v.is_true) for v in vectors], []
    if not isinstance(vectors[0], Texts):
        return vectors, []
    vectors = [vector.compact() for vector in vectors]
    dictionary = sorted({text for vector in vectors for text in vector.dictionary})
    ranks = {text: rank for rank, text in enumerate(dictionary)}
    ordinals = [np.array([*map(ranks.get, texts), np.nan]).take(codes) for codes, texts in vectors]
    return ordinals, dictionary


def decode_ordinals(ordinals: Float64Array, value_type: str, dictionary: Sequence[str]) -> Values:
    if value_type == "boolean":
        return Booleans(ordinals == 1, lambda: ordinals == 0)
    if value_type == "text":
        return Texts(np.fmax(ordinals, -1).astype(np.int32), dictionary)
    return ordinals
