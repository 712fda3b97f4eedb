"""Produces catalog patches that are sent over HTTP to the item-updates topic."""

import time

import msgspec

from models.catalog.catalog import Catalog
from streams.catalog.inputs import CatalogChanges
from streams.kafka.connection import Connection
from streams.messages.items import decode_item_patch
from streams.messages.validation import ValidationError
from streams.runtime.scheduling import TIME_SLICE_SECONDS, yield_to_event_loop
from streams.serving.errors import ApiError
from streams.web.handlers.events import Accepted
from streams.web.parameters import NoParams
from streams.web.request_producer import RequestProducer
from streams.web.route import RequestContext, Route

MAX_PATCHES = 10_000
MAX_PATCH_BODY_BYTES = 8 * 2**20

_TEXT_LIST_SCHEMA = {"type": "array", "items": {"type": "string"}}
_PATCH_SCHEMA = {
    "type": "object",
    "required": ["item"],
    "properties": {
        "item": {"type": ["string", "integer"]},
        "title": {"type": ["string", "null"]},
        "categories": {"type": ["array", "null"], "items": _TEXT_LIST_SCHEMA},
        "available": {"type": ["boolean", "null"]},
        "attributes": {
            "type": ["object", "null"],
            "additionalProperties": {
                "anyOf": [{"type": ["number", "boolean", "string", "null"]}, _TEXT_LIST_SCHEMA]
            },
        },
    },
}


class ItemPatchHandler:
    def __init__(self, connection: Connection, catalog: Catalog) -> None:
        self._catalog = catalog
        self._producer = RequestProducer(connection, "item-updates", "patches")

    def make_route(self) -> Route:
        return Route(
            "/v1/items",
            self.patch_items,
            "items_patch",
            method="PATCH",
            status=202,
            errors=(413,),
            max_body_bytes=MAX_PATCH_BODY_BYTES,
            body_description="an array of patches in JSON",
            body_schema={"type": "array", "items": _PATCH_SCHEMA, "maxItems": MAX_PATCHES},
        )

    async def patch_items(
        self, context: RequestContext, _: NoParams, body: list[msgspec.Raw]
    ) -> Accepted:
        """Write JSON Merge Patches (RFC 7396) of items, and answer once Kafka has them all.

        If any is invalid, none is written. Attribute types and limits are checked against this
        worker's catalog; a conflict with a change that it has not yet read goes to NAME.rejected.
        """
        if len(body) > MAX_PATCHES:
            message = f"the body has {len(body)} patches; the limit is {MAX_PATCHES}"
            raise ApiError(413, message, "body")
        values = list(map(bytes, body))
        item_ids = await self._validate_patches(values)
        await self._producer.produce_records(item_ids, values, int(time.time() * 1000))
        return Accepted(len(values))

    async def _validate_patches(self, values: list[bytes]) -> list[str]:
        """Apply `values` as the catalog writer would, to a discarded overlay. Return their ids."""
        catalog, item_ids = self._catalog, []
        changes = CatalogChanges(catalog.find_item, catalog.attributes.get_value_counts())
        deadline = time.monotonic() + TIME_SLICE_SECONDS
        for index, value in enumerate(values):
            try:
                item_id, patch = decode_item_patch(None, value, forbid_unknown_fields=True)
                changes.apply_patch(item_id, patch)
            except ValidationError as error:
                raise ApiError(400, f"patch {index}: {error}; none was written", "body") from None
            item_ids.append(item_id)
            if time.monotonic() > deadline:
                await yield_to_event_loop()
                deadline = time.monotonic() + TIME_SLICE_SECONDS
        return item_ids
