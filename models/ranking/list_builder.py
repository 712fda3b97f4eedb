"""Fills a list position by position, from pins, exploration items and ranked candidates.

No decision depends on the requested length, so every page is a slice of the same list.
"""

from collections import deque
from collections.abc import Callable, Iterable

from models.query import NO_ITEM, PINNED
from models.ranking.caps import CapCounter
from models.rules.item_filter import CapValue

type Candidate = tuple[int, float, int, int]
"""The fields of `CANDIDATE_DTYPE`: item, score, explanation item and source."""
type SelectCandidates = Callable[[int, frozenset[CapValue]], list[Candidate]]
"""Given a depth and the values whose cap is reached, returns that many candidates, best first."""

_MIN_REFILL_DEPTH = 256


class CandidateStream:
    """One list's candidates in order, selected further as caps and duplicates discard them."""

    def __init__(self, candidates: list[Candidate], depth: int, select: SelectCandidates) -> None:
        """`candidates` is the result of `select` for `depth`."""
        self._pending, self._is_complete = deque(candidates), len(candidates) < depth
        self._select, self._refill_count = select, 0

    def peek_candidates(self, count: int, builder: ListBuilder) -> list[Candidate]:
        """Return the first `count` candidates that `builder` can add."""
        while True:
            candidates: list[Candidate] = []
            while self._pending and len(candidates) < count:
                if builder.can_add((candidate := self._pending.popleft())[0]):
                    candidates.append(candidate)
            self._pending.extendleft(reversed(candidates))
            if len(candidates) == count or self._is_complete:
                return candidates
            # A filter on the full values may miss the cache, so a greater depth is tried first.
            full_values = frozenset(builder.caps.full_values if self._refill_count else ())
            depth = max(2 * (len(builder.used_items) + count), _MIN_REFILL_DEPTH)
            self._pending = deque(self._select(depth, full_values))
            self._is_complete = len(self._pending) < depth
            self._refill_count += 1


class ExplorationSlots:
    """Spaces `share` of the positions evenly. `phase`, from 0 to 1, shifts them."""

    def __init__(self, share: float, phase: float, stream: CandidateStream) -> None:
        self._share, self._phase, self._stream = share, phase, stream
        self._filled_count = 0

    def take_candidate(self, position: int, builder: ListBuilder) -> Candidate | None:
        """Return the candidate for the 1-based `position`, if a slot is due."""
        if int(position * self._share + self._phase) <= self._filled_count:
            return None
        if position == 1 and self._share < 1:
            return None
        self._filled_count += 1
        return next(iter(self._stream.peek_candidates(1, builder)), None)


class ListBuilder:
    def __init__(
        self,
        length: int,
        caps: CapCounter,
        pins: Iterable[tuple[int, int]],
        exploration: ExplorationSlots | None,
    ) -> None:
        """`pins` are (item, position) by ascending position. They count toward `caps` first."""
        self._length, self.caps, self._exploration = length, caps, exploration
        self._pins = deque(pins)
        self.entries: list[Candidate] = []
        self.used_items = {item for item, _ in self._pins}
        for item in self.used_items:
            caps.add_item(item)

    @property
    def missing_count(self) -> int:
        return self._length - len(self.entries)

    def can_add(self, item: int) -> bool:
        return item not in self.used_items and self.caps.can_add(item)

    def add_candidates(self, candidates: Iterable[Candidate]) -> None:
        """Append those that fit. A pin or exploration item takes the score of the next one."""
        for candidate in candidates:
            item, score, _, _ = candidate
            while self.missing_count and self.can_add(item):
                if not self._fill_reserved_position(score):
                    self._append_entry(candidate)

    def add_remaining_pins(self) -> None:
        """Append the pins whose positions are beyond the last candidate."""
        while self._pins and self.missing_count:
            self.entries.append((self._pins.popleft()[0], 0.0, NO_ITEM, PINNED))

    def _fill_reserved_position(self, score: float) -> bool:
        position = len(self.entries) + 1
        if self._pins and self._pins[0][1] <= position:
            self.entries.append((self._pins.popleft()[0], score, NO_ITEM, PINNED))
            return True
        if self._exploration and (candidate := self._exploration.take_candidate(position, self)):
            self._append_entry((candidate[0], score, *candidate[2:]))
            return True
        return False

    def _append_entry(self, candidate: Candidate) -> None:
        self.entries.append(candidate)
        self.used_items.add(candidate[0])
        self.caps.add_item(candidate[0])
