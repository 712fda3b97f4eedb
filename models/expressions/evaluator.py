"""Evaluates a `Term` with NumPy, in three-valued logic."""

from collections.abc import Callable, Sequence
from functools import reduce
from operator import and_, or_
from typing import Any

import numpy as np

from models.catalog.category_tree import NO_CATEGORY_SET
from models.catalog.item import LEVEL_SEPARATOR
from models.expressions.categories import match_category_pattern
from models.expressions.membership import group_rows, match_category_set, match_list, match_set
from models.expressions.patterns import compile_pattern
from models.expressions.rows import Rows, substitute_context_item
from models.expressions.terms import Term
from models.expressions.values import (
    Booleans,
    Texts,
    Values,
    decode_ordinals,
    encode_ordinals,
    get_null_mask,
    make_booleans,
    make_scalar,
)
from models.kernels.arrays import BoolArray, Float64Array

_COMPARISONS = {
    "<": (np.less, np.greater_equal),
    "<=": (np.less_equal, np.greater),
    ">": (np.greater, np.less_equal),
    ">=": (np.greater_equal, np.less),
}
"""Each comparison and its complement. Both are False for NaN."""
_ARITHMETIC = {"+": np.add, "-": np.subtract, "*": np.multiply, "/": np.divide, "%": np.fmod}
_NUMBER_FUNCTIONS: dict[str, Callable[..., Float64Array]] = {
    "abs": np.abs,
    "ceil": np.ceil,
    "exp": np.exp,
    "floor": np.floor,
    "ln": np.log,
    "log10": np.log10,
    "negate": np.negative,
    "power": lambda x, y: np.where(np.isnan(x + y), np.nan, x**y),
    "sqrt": np.sqrt,
}
_REDUCERS: dict[str, Callable[[Float64Array, Float64Array], Float64Array]] = {
    "coalesce": lambda x, y: np.where(np.isnan(x), y, x),
    "greatest": np.fmax,
    "least": np.fmin,
    "nullif": lambda x, y: np.where(x == y, np.nan, x),
}


def evaluate_filter(term: Term, rows: Rows) -> BoolArray:
    """Return a new array of whether `term` is TRUE in each row."""
    is_true: BoolArray = _evaluate(term, rows).is_true
    return is_true if len(is_true) == rows.count else is_true.repeat(rows.count)


def evaluate_number(term: Term, rows: Rows) -> Float64Array:
    numbers: Float64Array = _evaluate(term, rows)
    return numbers if len(numbers) == rows.count else numbers.repeat(rows.count)


def _evaluate(term: Term, rows: Rows) -> Any:
    """Return the `Values` of `term.type`: one for each row, or one for all."""
    if term.uses_context_item and _needs_substitution(term):
        return _evaluate_by_context_item(term, rows)
    return _EVALUATORS[term.operator](term, rows)


def _needs_substitution(term: Term) -> bool:
    """Return whether `term` needs a list or a category path of the context item as a constant."""
    for operand in term.operands:
        if operand.uses_context_item and operand.type in ("list", "category"):
            return True
    return term.operator == "in_category"


def _evaluate_by_context_item(term: Term, rows: Rows) -> Any:
    catalog, context_items = rows.catalog, rows.context_items
    if not isinstance(context_items, np.ndarray):
        return _evaluate(substitute_context_item(term, catalog, context_items), rows)
    (is_true, is_false), indices = np.zeros((2, rows.count), np.bool_), rows.get_indices()
    for context_item, group in group_rows(context_items):
        substituted = substitute_context_item(term, catalog, context_item)
        values = _evaluate(substituted, Rows(catalog, indices[group]))
        is_true[group], is_false[group] = values.is_true, values.compute_is_false()
    return Booleans(is_true, lambda: is_false)


def _evaluate_all(terms: Sequence[Term], rows: Rows) -> list[Any]:
    return [_evaluate(term, rows) for term in terms]


def _evaluate_ordinals(terms: Sequence[Term], rows: Rows) -> Sequence[Float64Array]:
    """The first is always an array. Another may be a float, which NumPy broadcasts faster."""
    if terms[0].type != "number":
        return encode_ordinals(_evaluate_all(terms, rows))[0]
    ordinals = [_evaluate(terms[0], rows)]
    for term in terms[1:]:
        is_scalar = term.operator == "constant" and term.value is not None
        ordinals.append(term.value if is_scalar else _evaluate(term, rows))
    return ordinals


def _evaluate_connective(term: Term, rows: Rows) -> Booleans:
    operands = _evaluate_all(term.operands, rows)
    connective, dual = (and_, or_) if term.operator == "and" else (or_, and_)
    return Booleans(
        reduce(connective, [operand.is_true for operand in operands]),
        lambda: reduce(dual, [operand.compute_is_false() for operand in operands]),
    )


def _evaluate_not(term: Term, rows: Rows) -> Booleans:
    is_true, compute_is_false = _evaluate(term.operands[0], rows)
    return Booleans(compute_is_false(), lambda: is_true)


def _evaluate_comparison(term: Term, rows: Rows) -> Booleans:
    left, right = _evaluate_ordinals(term.operands, rows)
    comparison, complement = _COMPARISONS[term.operator]
    return Booleans(comparison(left, right), lambda: complement(left, right))


def _evaluate_between(term: Term, rows: Rows) -> Booleans:
    value, low, high = _evaluate_ordinals(term.operands, rows)
    return Booleans((value >= low) & (value <= high), lambda: (value < low) | (value > high))


def _evaluate_in(term: Term, rows: Rows) -> Booleans:
    vectors = _evaluate_all(term.operands, rows)
    if len(vectors) == 2 and isinstance(vectors[0], Texts):
        (left, left_dictionary), (right, right_dictionary) = vectors
        if left_dictionary is right_dictionary and term.operands[0].operator == "column":
            if len(right) == 1 and (code := int(right[0])) >= 0:
                return make_booleans(left == code, lambda: left >= 0)
            return make_booleans((left == right) & (left >= 0), lambda: (left >= 0) & (right >= 0))
    value, *members = encode_ordinals(vectors)[0]
    return Booleans(
        reduce(or_, (value == member for member in members)),
        lambda: reduce(and_, ((value < member) | (value > member) for member in members)),
    )


def _evaluate_in_set(term: Term, rows: Rows) -> Booleans:
    return match_set(term.operands[0], _evaluate(term.operands[0], rows), term.value, rows)


def _evaluate_array_contains(term: Term, rows: Rows) -> Booleans:
    return match_list(term.operands[0], _evaluate(term.operands[1], rows), rows)


def _evaluate_is(term: Term, rows: Rows) -> Booleans:
    left, right = _evaluate_ordinals(term.operands, rows)
    matches = (left == right) | (np.isnan(left) & np.isnan(right))
    return make_booleans(matches)


def _evaluate_is_null(term: Term, rows: Rows) -> Booleans:
    [operand] = term.operands
    if operand.operator == "constant":
        is_null = np.array([operand.value is None])
    elif operand.type == "category":
        is_null = rows.gather(rows.catalog.category_index.item_set_ids) == NO_CATEGORY_SET
    elif operand.type == "list" and rows.has_column(operand):
        is_null = ~rows.gather(rows.catalog.attributes.has_list(operand.value.name))
    else:
        is_null = get_null_mask(_evaluate(operand, rows))
    return make_booleans(is_null)


def _evaluate_like(term: Term, rows: Rows) -> Values:
    [operand], ignore_case = term.operands, term.operator == "ilike"
    if operand.type == "text":
        texts: Texts = _evaluate(operand, rows)
        return texts.apply_predicate(compile_pattern(term.value, ignore_case))
    if operand.operator != "constant":
        matches = match_category_pattern(rows, term.value, ignore_case)
        return make_booleans(matches)
    if operand.value is None:
        return make_scalar("boolean", None)
    prefixes = (LEVEL_SEPARATOR.join(p[: i + 1]) for p in operand.value for i in range(len(p)))
    return make_scalar("boolean", any(map(compile_pattern(term.value, ignore_case), prefixes)))


@np.errstate(all="ignore")
def _evaluate_arithmetic(term: Term, rows: Rows) -> Float64Array:
    result = _evaluate(term.operands[0], rows)
    for symbol, operand in zip(term.value, term.operands[1:], strict=True):
        result = _ARITHMETIC[symbol](result, _evaluate(operand, rows))
    return _nullify_infinities(result)


@np.errstate(all="ignore")
def _evaluate_number_function(term: Term, rows: Rows) -> Float64Array:
    arguments = _evaluate_all(term.operands, rows)
    return _nullify_infinities(_NUMBER_FUNCTIONS[term.operator](*arguments))


def _nullify_infinities(numbers: Float64Array) -> Float64Array:
    numbers[np.isinf(numbers)] = np.nan
    return numbers


def _evaluate_letter_case(term: Term, rows: Rows) -> Texts:
    texts: Texts = _evaluate(term.operands[0], rows)
    return texts.apply_function(str.lower if term.operator == "lower" else str.upper)


def _evaluate_reducer(term: Term, rows: Rows) -> Values:
    ordinals, dictionary = encode_ordinals(_evaluate_all(term.operands, rows))
    return decode_ordinals(reduce(_REDUCERS[term.operator], ordinals), term.type, dictionary)


def _evaluate_case(term: Term, rows: Rows) -> Values:
    *branches, default = term.operands
    if term.operator == "simple_case":
        subject, *branches = branches
        value, *keys = _evaluate_ordinals([subject, *branches[::2]], rows)
        conditions = [value == key for key in keys]
    else:
        conditions = [_evaluate(condition, rows).is_true for condition in branches[::2]]
    results = [default, *branches[1::2]]
    if term.type == "number":
        (result, *ordinals), dictionary = _evaluate_ordinals(results, rows), list[str]()
    else:
        (result, *ordinals), dictionary = encode_ordinals(_evaluate_all(results, rows))
    for condition, branch_result in zip(reversed(conditions), reversed(ordinals), strict=True):
        result = np.where(condition, branch_result, result)
    return decode_ordinals(result, term.type, dictionary)


_EVALUATORS: dict[str, Callable[[Term, Rows], Values]] = {
    "constant": lambda term, _: make_scalar(term.type, term.value),
    "column": lambda term, rows: rows.read_column(term),
    **dict.fromkeys(("and", "or"), _evaluate_connective),
    "not": _evaluate_not,
    **dict.fromkeys(_COMPARISONS, _evaluate_comparison),
    "between": _evaluate_between,
    "in": _evaluate_in,
    "in_set": _evaluate_in_set,
    "in_category_set": lambda term, rows: match_category_set(term.operands[0], term.value, rows),
    "array_contains": _evaluate_array_contains,
    "is": _evaluate_is,
    "is_null": _evaluate_is_null,
    **dict.fromkeys(("like", "ilike"), _evaluate_like),
    "arithmetic": _evaluate_arithmetic,
    **dict.fromkeys(_NUMBER_FUNCTIONS, _evaluate_number_function),
    **dict.fromkeys(("lower", "upper"), _evaluate_letter_case),
    **dict.fromkeys(_REDUCERS, _evaluate_reducer),
    **dict.fromkeys(("case", "simple_case"), _evaluate_case),
}
