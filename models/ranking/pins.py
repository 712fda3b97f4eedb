"""The pins that apply to a query."""

from time import time

from models.kernels.vocabulary import Vocabulary
from models.placement import Placement
from models.query import Query


def find_active_pins(placement: Placement, query: Query, vocabulary: Vocabulary) -> dict[int, int]:
    """Return the position of each pinned item, by ascending position.

    An item with several active pins takes the lowest position. Pins of one position keep their
    order in `placement`.
    """
    now, candidate_ids = time() if query.now is None else query.now, query.candidate_ids
    pins = [
        pin
        for pin in sorted(placement.pins, key=lambda pin: pin.position)
        if pin.is_active(now) and (candidate_ids is None or pin.item in candidate_ids)
    ]
    positions: dict[int, int] = {}
    items = vocabulary.get_indices([pin.item for pin in pins]).tolist()
    for item, pin in zip(items, pins, strict=True):
        if item >= 0:
            positions.setdefault(item, pin.position)
    return positions
