"""Dictionary encoding of one attribute's texts, with reference-counted codes."""

from collections.abc import Sequence
from itertools import repeat

import numpy as np

from models.kernels.arrays import Int32Array, grow_array


class TextDictionary:
    """Codes follow arrival order and are reused once free, so no result may depend on them."""

    def __init__(self) -> None:
        self.texts: list[str] = []
        """By code. The text of a free code is empty."""
        self._codes: dict[str, int] = {}
        self._free_codes: list[int] = []
        self._reference_counts: Int32Array = np.zeros(0, np.int32)

    def find_code(self, text: str) -> int:
        """Return the code of `text`, or -1 if no value references it."""
        return self._codes.get(text, -1)

    def acquire_codes(self, texts: Sequence[str]) -> Int32Array:
        """Return the code of each of `texts`, and add one reference for each."""
        codes = np.fromiter(map(self._codes.get, texts, repeat(-1)), np.int32, len(texts))
        if len(missing := np.flatnonzero(codes < 0)):
            codes[missing] = [self._intern_text(texts[index]) for index in missing.tolist()]
            self._reference_counts = grow_array(self._reference_counts, len(self.texts))
        np.add.at(self._reference_counts, codes, np.int32(1))
        return codes

    def release_codes(self, codes: Int32Array) -> list[int]:
        """Remove one reference for each of `codes`. Return the codes that became free."""
        np.subtract.at(self._reference_counts, codes, np.int32(1))
        freed_codes = list(set(codes[self._reference_counts[codes] == 0].tolist()))
        for code in freed_codes:
            del self._codes[self.texts[code]]
            self.texts[code] = ""
        self._free_codes += freed_codes
        return freed_codes

    def _intern_text(self, text: str) -> int:
        if (code := self._codes.get(text)) is None:
            if not self._free_codes:
                self._free_codes.append(len(self.texts))
                self.texts.append("")
            code = self._codes[text] = self._free_codes.pop()
            self.texts[code] = text
        return code
