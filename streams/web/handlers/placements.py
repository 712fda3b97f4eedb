"""The admin's routes for reading, saving and deleting placements."""

import asyncio
from typing import Annotated, Any

from confluent_kafka import KafkaException
from msgspec import Meta, Struct

from models.catalog.attribute_types import AttributeType
from models.engine import Engine
from models.errors import ForebayError
from models.placement import DEFAULT_PLACEMENT, Placement
from streams.config.worker import WorkerConfig
from streams.kafka.topics import TopicError
from streams.placements.store import write_placements
from streams.placements.validation import (
    MAX_PLACEMENT_BYTES,
    PlacementError,
    convert_placement,
    is_valid_name,
    validate_rules,
)
from streams.serving.errors import ApiError
from streams.serving.worker_view import WorkerView, require_restored_model
from streams.web.parameters import NoParams
from streams.web.route import RequestContext, Route

_APPLY_TIMEOUT_SECONDS = 10


class PlacementParams(Struct):
    name: Annotated[str, Meta(description="The placement's name.")]


class Placements(Struct):
    """`attributes` holds the type of each attribute in the catalog."""

    placements: dict[str, Placement]
    attributes: dict[str, AttributeType]


class PlacementHandler:
    def __init__(self, worker: WorkerView, config: WorkerConfig, engine: Engine) -> None:
        self._worker, self._config, self._engine = worker, config, engine
        self._write_lock = asyncio.Lock()
        """Writes block a thread of the pool that commits also use, so only one runs at a time."""

    def make_routes(self) -> list[Route]:
        path = "/v1/placements/{name}"
        return [
            Route(path, self.get_placement, "placements_get", errors=(404,)),
            Route(
                path,
                self.put_placement,
                "placements_put",
                method="PUT",
                errors=(409, 413),
                max_body_bytes=MAX_PLACEMENT_BYTES,
                body_description="a placement in JSON",
                body_schema={"$ref": "#/components/schemas/Placement"},
            ),
            Route(
                path,
                self.delete_placement,
                "placements_delete",
                method="DELETE",
                status=204,
                errors=(404,),
            ),
            Route("/v1/placements", self.list_placements, "placements_list"),
        ]

    async def list_placements(self, context: RequestContext, _: NoParams) -> Placements:
        """The stored placements, and the attributes that their rules can use."""
        require_restored_model(self._worker)
        placements, types = self._engine.placements, self._engine.catalog.attributes.get_types()
        return Placements(dict(sorted(placements.items())), dict(sorted(types.items())))

    async def get_placement(self, context: RequestContext, params: PlacementParams) -> Placement:
        """One placement. `default` always exists, and is empty until it is saved."""
        require_restored_model(self._worker)
        if params.name != DEFAULT_PLACEMENT and params.name not in self._engine.placements:
            raise _make_not_found_error(params.name)
        return self._engine.placements.get(params.name, Placement())

    async def put_placement(
        self, context: RequestContext, params: PlacementParams, body: dict[str, Any]
    ) -> Placement:
        """Create or replace a placement, and answer once this worker applies it.

        An invalid one is refused whole. The other workers apply it within a second.
        """
        require_restored_model(self._worker)
        try:
            placement = convert_placement(params.name, body)
            validate_rules(self._engine, params.name, placement)
            await self._write_placement(params.name, placement)
        except PlacementError as error:
            raise ApiError(400, str(error), error.parameter, position=error.position) from None
        return placement

    async def delete_placement(self, context: RequestContext, params: PlacementParams) -> None:
        """Delete a placement, and answer once this worker applies that.

        Its output topic stays, and receives only the tombstones of deleted users.
        """
        is_deleted = is_valid_name(params.name) and await self._write_placement(params.name, None)
        if not is_deleted and params.name != DEFAULT_PLACEMENT:
            raise _make_not_found_error(params.name)

    async def _write_placement(self, name: str, placement: Placement | None) -> bool:
        """Return whether the stored placement differed from `placement`."""
        connection, topics_config = self._config.connection, self._config.topics
        try:
            async with self._write_lock:
                changed_names = await asyncio.to_thread(
                    write_placements, connection, {name: placement}, topics_config
                )
                async with asyncio.timeout(_APPLY_TIMEOUT_SECONDS):
                    await self._worker.wait_for_placements()
        except PlacementError:
            raise
        except TopicError as error:
            raise ApiError(409, f"placement {name!r} was not saved: {error}", "publish") from None
        except (ForebayError, KafkaException, TimeoutError) as error:
            reason = str(error) or "timed out"
            raise ApiError(503, f"Kafka did not confirm the change ({reason}); repeat it") from None
        return bool(changed_names)


def _make_not_found_error(name: str) -> ApiError:
    return ApiError(404, f"there is no placement {name!r}", "name")
