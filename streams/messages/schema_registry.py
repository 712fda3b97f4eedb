"""Avro and JSON Schema records, read through a Confluent Schema Registry."""

from collections.abc import Callable
from http import HTTPStatus
from typing import Annotated, Any

from msgspec import Meta

from models.errors import ForebayError
from streams.runtime.secrets import ConfigWithSecrets
from streams.runtime.tls import match_librdkafka_verification

TIMEOUT_SECONDS = 3
_HEADER_BYTES = 5
_MAX_SCHEMA_ID = 2**31 - 1  # the registry stores ids as Java integers
_NOT_FOUND_CODES = (40401, 40402, 40403)  # subject, version, schema


class RegistryConfig(ConfigWithSecrets, frozen=True):
    registry_url: Annotated[
        str | None,
        Meta(description="Confluent Schema Registry, for source topics in Avro or JSON Schema."),
    ] = None
    registry_username: Annotated[
        str | None, Meta(description="User name or API key for the registry.")
    ] = None
    registry_password: Annotated[
        str | None, Meta(description="Its password or API secret.", extra={"secret": True})
    ] = None
    registry_ca_file: Annotated[
        str | None, Meta(description="PEM file of the authorities to trust for the registry.")
    ] = None

    def __post_init__(self) -> None:
        if self.registry_url and "@" in self.registry_url:
            raise ValueError(
                "--registry-url is shown in logs, so it must not hold credentials; "
                "use --registry-username and --registry-password"
            )
        if self.registry_url and not self.registry_url.startswith(("http://", "https://")):
            raise ValueError("--registry-url must start with http:// or https://")
        if bool(self.registry_username) != bool(self.registry_password):
            raise ValueError("--registry-username and --registry-password must be given together")


class RegistryUnavailableError(ForebayError):
    """A schema could not be fetched. The record may be valid, so the caller should retry."""


class UnreadableRecordError(ForebayError):
    """The record is invalid, so a retry would fail too."""


def is_framed(record: bytes | None) -> bool:
    """Return whether `record` starts with the registry's magic byte, which JSON never does."""
    return record is not None and record.startswith(b"\0")


class RegistryReader:
    """Deserializes each record with its writer schema, which is fetched once."""

    def __init__(self, config: RegistryConfig, parse_json: Callable[[bytes], Any]) -> None:
        self._client = _RegistryClient(config) if config.registry_url else None
        self._parse_json = parse_json
        self._readers: dict[int, Callable[[bytes], Any]] = {}

    def read_record(self, record: bytes) -> dict[str, Any]:
        if self._client is None:
            raise UnreadableRecordError(
                "not JSON; if it is Avro or JSON Schema, set --registry-url"
            )
        if len(record) < _HEADER_BYTES:
            raise UnreadableRecordError(f"the record ends within its {_HEADER_BYTES}-byte header")
        schema_id = int.from_bytes(record[1:_HEADER_BYTES])
        if schema_id > _MAX_SCHEMA_ID:
            raise UnreadableRecordError(
                f"schema id {schema_id} is above the maximum, {_MAX_SCHEMA_ID}"
            )
        try:
            if schema_id not in self._readers:
                self._readers[schema_id] = self._build_reader(self._client, schema_id)
            document = self._readers[schema_id](record[_HEADER_BYTES:])
        except ForebayError:
            raise
        except Exception as error:  # fastavro has no common exception for corrupt input
            cause = f"{type(error).__name__}: {error}"[:200]
            message = f"the record does not fit schema {schema_id}: {cause}"
            raise UnreadableRecordError(message) from None
        if not isinstance(document, dict):
            raise UnreadableRecordError(
                f"schema {schema_id} does not describe a record or an object"
            )
        return document

    def _build_reader(self, client: _RegistryClient, schema_id: int) -> Callable[[bytes], Any]:
        from streams.messages.avro import build_avro_reader

        schema = client.fetch_schema(schema_id)
        schema_type = schema.schema_type or "AVRO"
        if schema_type == "JSON":
            # The producer checked the schema, and the decoder validates the fields that are used.
            return self._parse_json
        if schema_type != "AVRO":
            raise UnreadableRecordError(
                f"schema {schema_id} is {schema_type}; only Avro and JSON are read"
            )
        references = dict.fromkeys(client.fetch_references(schema))
        return build_avro_reader(schema.schema_str, list(references))


class _RegistryClient:
    """Wraps `SchemaRegistryClient` to distinguish outages from invalid records."""

    def __init__(self, config: RegistryConfig) -> None:
        from confluent_kafka.schema_registry import SchemaRegistryClient

        self._url = config.registry_url
        # The caller waits and retries, and can stay responsive while it does.
        settings: dict[str, Any] = {"url": self._url, "timeout": TIMEOUT_SECONDS, "max.retries": 0}
        if config.registry_username:
            credentials = f"{config.registry_username}:{config.registry_password}"
            settings["basic.auth.user.info"] = credentials
        if config.registry_ca_file:
            settings["ssl.ca.location"] = config.registry_ca_file
        try:
            self._client = SchemaRegistryClient(settings)
        except OSError as error:
            raise ForebayError(
                f"cannot load --registry-ca-file {config.registry_ca_file}: {error.strerror}"
            ) from None
        # The client has no setting for its TLS context.
        match_librdkafka_verification(self._client._rest_client.verify)

    def fetch_schema(self, schema_id: int) -> Any:
        description = f"schema {schema_id}"
        try:
            return self._client.get_schema(schema_id)
        except Exception as error:
            if not _is_plain_404(error) or not self._probe_registry():
                raise self._classify_error(error, description) from None
        # The first 404 may have come from a proxy whose backend has recovered since.
        try:
            return self._client.get_schema(schema_id)
        except Exception as error:
            if _is_plain_404(error) and self._probe_registry():
                raise UnreadableRecordError(f"the registry has no {description}") from None
            raise self._classify_error(error, description) from None

    def fetch_references(self, schema: Any) -> list[str]:
        """Return the schemas that `schema` refers to, transitively, with dependencies first."""
        schema_texts: list[str] = []
        for reference in schema.references or ():
            subject, version = reference.subject, reference.version
            try:
                referenced = self._client.get_version(subject, version, deleted=True).schema
            except Exception as error:
                raise self._classify_error(error, f"version {version} of {subject}") from None
            schema_texts += [*self.fetch_references(referenced), referenced.schema_str or ""]
        return schema_texts

    def _probe_registry(self) -> bool:
        """Return whether a schema registry, and not another server, responds at the URL."""
        try:
            schema_types = self._client.get_schema_types()
        except Exception:
            return False
        return isinstance(schema_types, list) and "AVRO" in schema_types

    def _classify_error(self, error: Exception, description: str) -> ForebayError:
        if getattr(error, "error_code", None) in _NOT_FOUND_CODES:
            return UnreadableRecordError(f"the registry has no {description}")
        return RegistryUnavailableError(
            f"the schema registry at {self._url} is unavailable ({str(error)[:200]}); "
            "check it, --registry-url and --registry-username"
        )


def _is_plain_404(error: Exception) -> bool:
    """Return whether `error` is a 404 that a wrong address or a proxy could also cause."""
    return (
        getattr(error, "http_status_code", None) == HTTPStatus.NOT_FOUND
        and getattr(error, "error_code", None) not in _NOT_FOUND_CODES
    )
