import base64
import io
from datetime import UTC, datetime
from uuid import UUID

import fastavro
import pytest

from models.errors import ForebayError
from streams.admin.embedded_broker import HOST, find_free_port
from streams.messages.config import InputConfig
from streams.messages.decoder import EventDecoder
from streams.messages.mapping import MappingConfig
from streams.messages.schema_registry import RegistryConfig, RegistryUnavailableError
from tests.brokers.certificates import TRUSTED_PAIRS, UNTRUSTED_PAIRS, write_minimal_certificates
from tests.brokers.registry import frame_payload, run_schema_registry
from tests.streams.messages.batches import decode_records, encode_record, get_pairs, get_reasons

PRODUCT = {"type": "record", "name": "Product", "fields": [{"name": "sku", "type": "long"}]}
ORDER = {
    "type": "record",
    "name": "Order",
    "fields": [
        {"name": "user", "type": ["null", {"type": "string", "logicalType": "uuid"}]},
        {"name": "time", "type": {"type": "long", "logicalType": "timestamp-micros"}},
        {"name": "products", "type": {"type": "array", "items": "Product"}},
    ],
}
USER = UUID(int=7)
JSON_ORDER = {"user": "j", "products": [{"sku": "s"}]}


def make_decoder(url, **registry_settings):
    mapping = MappingConfig(item_field=("products[].sku",))
    registry = RegistryConfig(url, **registry_settings)
    return EventDecoder(InputConfig(source_topic=("shop",), mapping=mapping, registry=registry))


@pytest.fixture
def order_record(schema_registry):
    """An Avro record whose schema refers to another."""
    product_schema_id = schema_registry.register_schema(PRODUCT)
    reference = {"name": "Product", "subject": f"subject-{product_schema_id}", "version": 1}
    schema_id = schema_registry.register_schema(ORDER, references=[reference])
    event_time = datetime.fromtimestamp(1_600_000_000.25, UTC)
    products = [{"sku": 1}, {"sku": 2}]
    return schema_registry.encode_avro(
        schema_id, {"user": USER, "time": event_time, "products": products}
    )


def test_avro_json_schema_and_bare_json_share_a_topic(schema_registry, order_record):
    schema_id = schema_registry.register_schema({"type": "object"}, "JSON")
    records = [order_record, frame_payload(schema_id, encode_record(JSON_ORDER)), JSON_ORDER]
    decoder = make_decoder(schema_registry.url)
    decoded = decode_records(*records, decoder=decoder)
    assert get_pairs(decoded) == [(str(USER), "1"), (str(USER), "2"), ("j", "s"), ("j", "s")]
    assert decoded.times[0] == 1_600_000_000.25

    schema_registry.error_statuses["/"] = 503
    assert get_pairs(decode_records(*records, decoder=decoder)) == get_pairs(decoded), (
        "schemas are cached"
    )


def test_unreadable_records_are_rejected_individually(schema_registry, order_record):
    json_schema = schema_registry.register_schema({"type": "object"}, "JSON")
    invalid_records = [
        order_record[:-3],
        b"\0",
        frame_payload(999, b"x"),
        frame_payload(schema_registry.register_schema("syntax", "PROTOBUF"), b"x"),
        frame_payload(schema_registry.register_schema("string"), b"\2a"),
        frame_payload(json_schema, b"{"),
        frame_payload(json_schema, b"[" * 5000),
    ]
    decoded = decode_records(
        *invalid_records, order_record, decoder=make_decoder(schema_registry.url)
    )
    assert get_reasons(decoded) == [*enumerate(["bad_schema"] * 5 + ["not_json", "too_deep"])]
    assert "no schema 999" in decoded.rejections[2].detail
    assert decoded.item_ids == ["1", "2"]


@pytest.mark.parametrize(
    ("path", "status"), [("/", 503), ("/", 500), ("/", 429), ("/", 404), ("/subjects", 503)]
)
def test_an_outage_rejects_nothing_and_can_be_retried(schema_registry, order_record, path, status):
    decoder = make_decoder(schema_registry.url)
    schema_registry.error_statuses[path] = status
    with pytest.raises(RegistryUnavailableError, match=str(status)):
        decode_records(JSON_ORDER, order_record, decoder=decoder)
    schema_registry.error_statuses.clear()
    decoded = decode_records(JSON_ORDER, order_record, decoder=decoder)
    assert (decoded.item_ids, decoded.rejections) == (["s", "1", "2"], [])


def test_an_out_of_range_schema_id_is_rejected_without_a_request(schema_registry):
    records = [frame_payload(2**31, b"x"), frame_payload(2**32 - 1, b"x"), b"\0", b"\0\0\0\1"]
    decoded = decode_records(*records, decoder=make_decoder(schema_registry.url))
    assert get_reasons(decoded) == [*enumerate(["bad_schema"] * 4)]
    assert schema_registry.requested_paths == []


def test_a_plain_404_for_one_id_is_a_rejection(schema_registry, order_record):
    schema_registry.error_statuses["/schemas/ids/77"] = 404
    decoded = decode_records(
        frame_payload(77, b"x"), order_record, decoder=make_decoder(schema_registry.url)
    )
    assert (get_reasons(decoded), decoded.item_ids) == ([(0, "bad_schema")], ["1", "2"])


def test_a_404_from_a_server_that_is_not_a_registry_is_an_outage(schema_registry, order_record):
    schema_registry.error_statuses["/schemas/ids"] = 404
    schema_registry.routes["/schemas/types"] = {"status": "ok"}
    with pytest.raises(RegistryUnavailableError, match="404"):
        decode_records(order_record, decoder=make_decoder(schema_registry.url))


def encode_order(registry, field, value):
    """Return a framed order with `field`, whose `value` is written as the underlying type."""

    def build_schema(extra_field):
        fields = [
            {"name": "user", "type": "string"},
            {"name": "products", "type": {"type": "array", "items": PRODUCT}},
        ]
        others = [other for other in fields if other["name"] != extra_field["name"]]
        return {"type": "record", "name": "Order", "fields": [*others, extra_field]}

    raw_type = field["type"]["type"] if isinstance(field["type"], dict) else field["type"]
    document = {"user": "u", "products": [{"sku": 1}], field["name"]: value}
    payload = io.BytesIO()
    raw_schema = build_schema({"name": field["name"], "type": raw_type})
    fastavro.schemaless_writer(payload, raw_schema, document)
    return frame_payload(registry.register_schema(build_schema(field)), payload.getvalue())


@pytest.mark.parametrize(
    ("field", "value"),
    [
        ({"type": "string", "default": None}, "text"),
        ({"type": ["null", "long"], "default": "none"}, 1),
        ({"type": {"type": "long", "logicalType": "timestamp-millis"}}, 2**63 - 1),
        ({"type": {"type": "int", "logicalType": "date"}}, -(2**31)),
        ({"type": {"type": "int", "logicalType": "time-millis"}}, 2**31 - 1),
        ({"type": {"type": "string", "logicalType": "uuid"}}, "not a uuid"),
        ({"type": {"type": "bytes", "logicalType": "decimal", "precision": 1, "scale": 5}}, b"ab"),
        ({"type": {"type": "bytes", "logicalType": "decimal"}}, b"ab"),
    ],
)
def test_an_invalid_unused_field_does_not_reject_the_record(schema_registry, field, value):
    record = encode_order(schema_registry, {"name": "unused"} | field, value)
    decoded = decode_records(record, decoder=make_decoder(schema_registry.url))
    assert (get_pairs(decoded), decoded.rejections) == ([("u", "1")], [])


def test_a_logical_time_is_converted_or_rejected(schema_registry):
    field = {"name": "time", "type": {"type": "int", "logicalType": "date"}}
    records = [encode_order(schema_registry, field, days) for days in (18_000, 3_000_000)]
    decoded = decode_records(*records, decoder=make_decoder(schema_registry.url))
    assert (decoded.times.tolist(), get_reasons(decoded)) == ([18_000 * 86_400], [(1, "bad_time")])


def test_a_top_level_union_of_references_is_read(schema_registry, order_record):
    reference = {"name": "Order", "subject": "subject-2", "version": 1}
    schema_id = schema_registry.register_schema(["Order"], references=[reference])
    record = frame_payload(schema_id, b"\0" + order_record[5:])
    assert decode_records(record, decoder=make_decoder(schema_registry.url)).item_ids == ["1", "2"]


def test_a_json_record_does_not_depend_on_its_schema(schema_registry):
    reference = {"name": "missing.json", "subject": "missing", "version": 1}
    schema_id = schema_registry.register_schema(
        {"type": 7, "$ref": "missing.json"}, "JSON", [reference]
    )
    decoded = decode_records(
        frame_payload(schema_id, encode_record(JSON_ORDER)),
        decoder=make_decoder(schema_registry.url),
    )
    assert get_pairs(decoded) == [("j", "s")]


def decode_over_tls(directory, server, authority):
    files = write_minimal_certificates(directory)
    with run_schema_registry(files[server]) as registry:
        record = frame_payload(registry.register_schema({}, "JSON"), encode_record(JSON_ORDER))
        return decode_records(
            record, decoder=make_decoder(registry.url, registry_ca_file=files[authority])
        )


@pytest.mark.parametrize(("server", "authority"), TRUSTED_PAIRS)
def test_a_certificate_needs_no_authority_key_identifier(tmp_path, server, authority):
    assert get_pairs(decode_over_tls(tmp_path, server, authority)) == [("j", "s")]


@pytest.mark.parametrize(("server", "authority"), UNTRUSTED_PAIRS)
def test_the_chain_and_the_host_name_are_verified(tmp_path, server, authority):
    with pytest.raises(RegistryUnavailableError, match="CERTIFICATE_VERIFY_FAILED"):
        decode_over_tls(tmp_path, server, authority)


def test_a_registry_that_is_not_listening_is_an_outage(order_record):
    with pytest.raises(RegistryUnavailableError, match="refused"):
        decode_records(order_record, decoder=make_decoder(f"http://{HOST}:{find_free_port()}"))


def test_basic_authentication(schema_registry, order_record):
    schema_registry.authorization = "Basic " + base64.b64encode(b"key:se:cret").decode()
    valid_decoder = make_decoder(
        schema_registry.url, registry_username="key", registry_password="se:cret"
    )
    invalid_decoder = make_decoder(
        schema_registry.url, registry_username="key", registry_password="hunter2"
    )
    assert decode_records(order_record, decoder=valid_decoder).item_ids == ["1", "2"]
    with pytest.raises(RegistryUnavailableError, match="401") as raised:
        decode_records(order_record, decoder=invalid_decoder)
    assert "hunter2" not in str(raised.value)


def test_a_framed_record_with_no_registry_names_the_flag(order_record):
    assert (
        "--registry-url"
        in decode_records(order_record, decoder=make_decoder(None)).rejections[0].detail
    )


def test_a_missing_ca_file_names_the_flag(schema_registry, tmp_path):
    with pytest.raises(ForebayError, match="--registry-ca-file"):
        make_decoder(schema_registry.url, registry_ca_file=str(tmp_path / "absent.pem"))


@pytest.mark.parametrize("url", ["registry:8081", "https://key:hunter2@registry"])
def test_an_invalid_url_is_rejected_and_not_echoed(url):
    with pytest.raises(ValueError, match="--registry-url") as raised:
        RegistryConfig(url)
    assert "hunter2" not in str(raised.value)
