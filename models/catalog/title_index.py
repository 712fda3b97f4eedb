"""Substring search over case-folded titles: a scan that is pruned by a signature of each."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from models.catalog.ragged_rows import replace_rows
from models.kernels.arrays import Int32Array, StructuredArray, UInt8Array, resize_array
from models.kernels.jit import jit, jit_inline, jit_without_refcounts
from models.kernels.ragged_array import RaggedArray
from models.kernels.string_array import StringArray
from models.kernels.top_k import SCORED_ITEM_DTYPE, insert_sorted
from models.kernels.vocabulary import Vocabulary

_SIGNATURE_DTYPE = np.dtype(
    [("bytes", "u8"), ("bigrams", "u8"), ("trigrams", "u8"), ("length", "i4")]
)
"""Three Bloom filters of a text's UTF-8 bytes, and its length in characters."""
_PREFIX_SCORE = 1 << 20
_SPACE = 32


class _Titles(NamedTuple):
    data: UInt8Array
    row_ranges: StructuredArray
    signatures: StructuredArray


class TitleIndex:
    def __init__(self, vocabulary: Vocabulary) -> None:
        self._vocabulary = vocabulary
        self._rows = RaggedArray(np.uint8)
        self._signatures: StructuredArray = np.zeros(0, _SIGNATURE_DTYPE)
        vocabulary.on_resize(self._resize)

    def set_titles(self, titles: Mapping[int, str | None]) -> None:
        """`titles` is keyed by item index."""
        item_indices = np.fromiter(titles, np.int32)
        folded = [(title or "").casefold() for title in titles.values()]
        lengths = np.fromiter(map(len, map(_encode_text, folded)), np.int32)
        replace_rows(self._rows, item_indices, lengths, _to_byte_array("".join(folded)))
        self._signatures["length"][item_indices] = list(map(len, folded))
        _compute_signatures(self._get_titles(), item_indices)

    def search(self, text: str, limit: int, item_indices: Int32Array) -> list[int]:
        """Return the best `limit` of the distinct `item_indices`; see `Catalog.search_titles`."""
        if limit <= 0 or not (words := text.casefold().split()):
            return []
        query, top = _to_byte_array(" ".join(words)), np.empty(limit, SCORED_ITEM_DTYPE)
        count = _search(self._get_titles(), item_indices, query, top, self._vocabulary.strings)
        matches: list[int] = top["item"][:count].tolist()
        return matches

    def _get_titles(self) -> _Titles:
        return _Titles(self._rows.values, self._rows.row_ranges, self._signatures)

    def _resize(self, capacity: int) -> None:
        self._rows.ensure_row_count(capacity)
        self._signatures = resize_array(self._signatures, capacity)


def _encode_text(text: str) -> bytes:
    return text.encode(errors="surrogatepass")


def _to_byte_array(text: str) -> UInt8Array:
    return np.frombuffer(_encode_text(text), np.uint8)


@jit_inline
def _hash_to_bit(gram: int) -> np.uint64:
    return np.uint64(1) << (np.uint64(gram) * np.uint64(0x9E3779B97F4A7C15) >> np.uint64(58))


@jit_inline
def _write_signature(data: UInt8Array, begin: int, end: int, signature: np.void) -> None:
    """No gram spans a space, so a title's signature includes that of any words that it has."""
    unigrams, bigrams, trigrams, window = np.uint64(0), np.uint64(0), np.uint64(0), 0
    for position in range(begin, end):
        byte = int(np.int64(data[position]))
        window = 0 if byte == _SPACE else (window << 8 | byte) & 0xFFFFFF
        if window:
            # Digits and lower-case ASCII letters each get a bit of their own.
            unigrams |= np.uint64(1) << np.uint64(byte & 31 | (byte & 64) >> 1)
        if window & 0xFF00:
            bigrams |= _hash_to_bit(window & 0xFFFF)
        if window & 0xFF0000:
            trigrams |= _hash_to_bit(window)
    signature["bytes"], signature["bigrams"], signature["trigrams"] = unigrams, bigrams, trigrams


@jit_without_refcounts
def _compute_signatures(titles: _Titles, item_indices: Int32Array) -> None:
    data, row_ranges, signatures = titles
    for i in range(len(item_indices)):
        row_range = row_ranges[item_indices[i]]
        end = row_range["start"] + row_range["length"]
        _write_signature(data, row_range["start"], end, signatures[item_indices[i]])


@jit_inline
def _matches_at(data: UInt8Array, position: int, query: UInt8Array, begin: int, end: int) -> bool:
    while begin < end and data[position] == query[begin]:
        begin, position = begin + 1, position + 1
    return begin == end


@jit_without_refcounts
def _has_all_words(data: UInt8Array, start: int, stop: int, query: UInt8Array) -> bool:
    """Whether `data[start:stop]` contains each of the space-separated words of `query`."""
    begin = 0
    for end in range(len(query) + 1):
        if end == len(query) or query[end] == _SPACE:
            position, last_position = start, stop - (end - begin)
            while position <= last_position and not _matches_at(data, position, query, begin, end):
                position += 1
            if position > last_position:
                return False
            begin = end + 1
    return True


@jit
def _search(
    titles: _Titles,
    item_indices: Int32Array,
    query: UInt8Array,
    top: StructuredArray,
    ids: StringArray,
) -> int:
    """Fill `top`, best first, and return the number of its elements that are matches."""
    required, scored = np.zeros(1, _SIGNATURE_DTYPE), np.zeros(1, SCORED_ITEM_DTYPE)
    _write_signature(query, 0, len(query), required[0])
    return _scan_titles(titles, item_indices, query, required, scored, top, ids)


@jit_without_refcounts
def _scan_titles(
    titles: _Titles,
    item_indices: Int32Array,
    query: UInt8Array,
    required: StructuredArray,
    scratch: StructuredArray,
    top: StructuredArray,
    ids: StringArray,
) -> int:
    data, row_ranges, signatures = titles
    count, scored = 0, scratch[0]
    for i in range(len(item_indices)):
        item = item_indices[i]
        signature = signatures[item]
        if (
            required[0]["bytes"] & ~signature["bytes"]
            | required[0]["bigrams"] & ~signature["bigrams"]
            | required[0]["trigrams"] & ~signature["trigrams"]
        ):
            continue
        start, size = row_ranges[item]["start"], row_ranges[item]["length"]
        is_prefix = size >= len(query) and _matches_at(data, start, query, 0, len(query))
        scored["item"], scored["score"] = item, is_prefix * _PREFIX_SCORE - signature["length"]
        if count == len(top) and scored["score"] < top[count - 1]["score"]:
            continue
        if is_prefix or _has_all_words(data, start, start + size, query):
            count = insert_sorted(top, 0, count, len(top), scored, ids)
    return count
