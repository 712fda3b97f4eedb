"""Predicates on sets: IN, ARRAY_CONTAINS and categories."""

from collections.abc import Collection, Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from models.expressions.categories import match_category_paths
from models.expressions.rows import Rows
from models.expressions.terms import Term
from models.expressions.values import (
    Booleans,
    Texts,
    Values,
    encode_ordinals,
    make_boolean,
    make_booleans,
)
from models.kernels.arrays import BoolArray

_MAX_COMPARED_MEMBERS = 8
"""Up to this size, one comparison for each member is faster than `np.isin`."""


def match_set(operand: Term, values: Values, members: frozenset[Any], rows: Rows) -> Booleans:
    """Return `operand IN members`, where `operand` has `values`."""
    known_members = [member for member in members if member is not None]
    if not isinstance(values, Texts):
        [numbers], _ = encode_ordinals([values])
        result = make_booleans(_is_member(numbers, known_members), lambda: ~np.isnan(numbers))
    elif (codes := _find_codes(operand, known_members, rows)) is not None:
        matches = _is_member(values.codes, [code for code in codes if code >= 0])
        result = make_booleans(matches, lambda: values.codes >= 0)
    else:
        result = values.apply_predicate(members.__contains__)
    return _apply_null_member(result, members)


def match_category_set(column: Term, paths: frozenset[Any], rows: Rows) -> Booleans:
    """Return whether `column` has a path that starts with one of `paths`."""
    if column.operator != "constant":
        matches = match_category_paths(rows, paths)
    elif column.value is None:
        return make_boolean(None)
    else:
        prefixes = {path[:length] for path in column.value for length in range(1, len(path) + 1)}
        matches = np.array([not prefixes.isdisjoint(paths)])
    return _apply_null_member(make_booleans(matches), paths)


def match_list(column: Term, members: Texts, rows: Rows) -> Booleans:
    """Return whether each row's list in `column` contains that row's element of `members`."""
    attributes, name, indices = rows.catalog.attributes, column.value.name, rows.get_indices()
    codes, texts = members
    if len(codes) == 1 and codes[0] >= 0:
        matches = attributes.contains(name, texts[codes[0]], indices)
    else:
        matches = np.zeros(rows.count, np.bool_)
        for code, group in group_rows(codes):
            if code >= 0:
                matches[group] = attributes.contains(name, texts[code], indices[group])
    return make_booleans(matches, lambda: attributes.has_list(name)[indices] & (codes >= 0))


def group_rows(keys: NDArray[np.integer]) -> Iterator[tuple[int, NDArray[np.intp]]]:
    """Yield each distinct element of `keys`, with the indices at which it occurs."""
    order = keys.argsort(kind="stable")
    if len(order):
        for group in np.split(order, np.flatnonzero(np.diff(keys[order])) + 1):
            yield int(keys[group[0]]), group


def _find_codes(operand: Term, texts: list[str], rows: Rows) -> list[int] | None:
    """Return the codes of `texts` in the column `operand`; None if it has no index of codes."""
    if operand.operator != "column" or not rows.has_column(operand):
        return None
    name, is_built_in, _ = operand.value
    if not is_built_in:
        return [rows.catalog.attributes.find_code(name, text) for text in texts]
    return rows.catalog.vocabulary.get_indices(texts).tolist() if name == "item" else None


def _is_member(array: NDArray[Any], members: Collection[Any]) -> BoolArray:
    if not members:
        return np.zeros(len(array), np.bool_)
    if len(members) > _MAX_COMPARED_MEMBERS:
        return np.isin(array, list(members))
    first, *others = members
    matches: BoolArray = array == first
    for member in others:
        matches |= array == member
    return matches


def _apply_null_member(result: Booleans, members: frozenset[Any]) -> Booleans:
    """A value that is absent from a set that contains NULL gives NULL instead of FALSE."""
    if None in members:
        return Booleans(result.is_true, lambda: np.zeros_like(result.is_true))
    return result
