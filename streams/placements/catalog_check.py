"""Validates placements against the catalog in Kafka, outside a worker."""

from collections.abc import Mapping
from contextlib import suppress

from models.config import EngineConfig
from models.engine import Engine
from models.errors import ForebayError
from models.kernels.vocabulary import Vocabulary
from models.placement import Placement
from streams.catalog.reader import read_catalog
from streams.kafka.connection import Connection
from streams.placements.validation import PlacementError, validate_rules


def validate_against_catalog(connection: Connection, placements: Mapping[str, Placement]) -> None:
    """Raise unless every attribute in `placements` exists with the type that its rule needs."""
    engine = Engine(EngineConfig(), Vocabulary())

    def validate_all() -> None:
        for name, placement in placements.items():
            validate_rules(engine, name, placement)

    with suppress(PlacementError):  # placements that use no attribute need no catalog
        return validate_all()
    engine.set_items(items := read_catalog(connection))
    try:
        validate_all()
    except PlacementError as error:
        if items:
            raise
        raise ForebayError(
            f"{error}. The catalog of {connection.name} is empty; if the placement uses "
            "attributes, send them first with `forebay catalog`."
        ) from None
