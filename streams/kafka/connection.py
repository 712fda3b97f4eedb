"""Broker addresses and credentials, shared by confluent-kafka and aiokafka."""

import logging
import re
import ssl
import time
from typing import TYPE_CHECKING, Annotated, Any, Literal

from msgspec import Meta

from models.errors import ForebayError
from streams.runtime.secrets import ConfigWithSecrets
from streams.runtime.tls import match_librdkafka_verification

if TYPE_CHECKING:
    from confluent_kafka.admin import AdminClient

CONNECT_TIMEOUT_SECONDS = 5.0
# The embedded broker ignores fetch limits, so one response may contain the entire backlog.
_MAX_RESPONSE_BYTES = 2**31 - 1
_ADDRESS_PATTERN = re.compile(r"[^\s/@]+:[0-9]{1,5}")
# librdkafka wraps a cause in the broker's address and the state of its own connection.
_ERROR_CONTEXT_PATTERN = re.compile(r"^\S+://\S+: | \(after \d+ms in state .*")
_NAME_PATTERN = re.compile(r"[A-Za-z0-9][A-Za-z0-9._-]{0,127}")


class Connection(ConfigWithSecrets, frozen=True):
    """The cluster, the credentials, and the name that prefixes this deployment's topics."""

    broker: Annotated[
        str, Meta(description="Kafka's address as HOST:PORT; separate several with commas.")
    ] = "127.0.0.1:9092"
    name: Annotated[str, Meta(description="Prefix of the topics and the consumer group.")] = (
        "forebay"
    )
    tls: Annotated[
        bool, Meta(description="Encrypt the connection to Kafka. Any TLS file implies it.")
    ] = False
    tls_ca_file: Annotated[
        str | None, Meta(description="PEM file of the authorities to trust, if not the system's.")
    ] = None
    tls_cert_file: Annotated[
        str | None, Meta(description="PEM client certificate, for mutual TLS.")
    ] = None
    tls_key_file: Annotated[
        str | None, Meta(description="PEM private key of the client certificate.")
    ] = None
    tls_key_password: Annotated[
        str | None, Meta(description="Password of that private key.", extra={"secret": True})
    ] = None
    sasl_mechanism: Annotated[
        Literal["PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512"],
        Meta(description="How to log in to Kafka, once a SASL user name is given."),
    ] = "PLAIN"
    sasl_username: Annotated[str | None, Meta(description="SASL user name.")] = None
    sasl_password: Annotated[
        str | None, Meta(description="SASL password.", extra={"secret": True})
    ] = None

    def __post_init__(self) -> None:
        if not all(_ADDRESS_PATTERN.fullmatch(address) for address in self.broker.split(",")):
            raise ValueError("--broker must be HOST:PORT, or a comma-separated list of them")
        if not _NAME_PATTERN.fullmatch(self.name):
            raise ValueError(
                f"--name {self.name!r} cannot prefix a topic: use up to 128 of A-Z a-z 0-9 . _ -"
            )
        if bool(self.sasl_username) != bool(self.sasl_password):
            raise ValueError("--sasl-username and --sasl-password must be given together")
        if self.sasl_mechanism != "PLAIN" and not self.sasl_username:
            raise ValueError("--sasl-mechanism needs --sasl-username and --sasl-password")
        if bool(self.tls_cert_file) != bool(self.tls_key_file):
            raise ValueError("--tls-cert-file and --tls-key-file must be given together")

    @property
    def uses_tls(self) -> bool:
        return bool(self.tls or self.tls_ca_file or self.tls_cert_file)

    @property
    def security_protocol(self) -> str:
        transport = "SSL" if self.uses_tls else "PLAINTEXT"
        return f"SASL_{transport}" if self.sasl_username else transport

    def get_topic(self, suffix: str) -> str:
        return f"{self.name}.{suffix}"

    def get_confluent_config(self) -> dict[str, Any]:
        """Return the base config of a confluent-kafka client. It contains secrets: never log it."""
        config: dict[str, Any] = {
            "bootstrap.servers": self.broker,
            "security.protocol": self.security_protocol,
            # An auto-created topic would have the wrong partition count and no compaction.
            "allow.auto.create.topics": False,
            "receive.message.max.bytes": _MAX_RESPONSE_BYTES,
            # Failures reach the caller as errors; librdkafka would also print each retry.
            "log_level": 2,
        }
        if self.uses_tls:
            self._create_tls_context()  # names an unreadable file, which librdkafka does not
            files = {
                "ssl.ca.location": self.tls_ca_file,
                "ssl.certificate.location": self.tls_cert_file,
                "ssl.key.location": self.tls_key_file,
                "ssl.key.password": self.tls_key_password,
            }
            config |= {key: value for key, value in files.items() if value}
        if self.sasl_username:
            config |= {
                "sasl.mechanism": self.sasl_mechanism,
                "sasl.username": self.sasl_username,
                "sasl.password": self.sasl_password,
            }
        return config

    def get_aiokafka_config(self) -> dict[str, Any]:
        """Return the base arguments of an aiokafka client. They contain secrets: never log them."""
        config: dict[str, Any] = {
            "bootstrap_servers": self.broker.split(","),
            "security_protocol": self.security_protocol,
        }
        if self.uses_tls:
            config["ssl_context"] = self._create_tls_context()
        if self.sasl_username:
            # At debug level aiokafka logs every request, including the SASL password.
            logging.getLogger("aiokafka.conn").addFilter(_is_above_debug)
            config |= {
                "sasl_mechanism": self.sasl_mechanism,
                "sasl_plain_username": self.sasl_username,
                "sasl_plain_password": self.sasl_password,
            }
        return config

    def connect_admin(self, timeout_seconds: float = CONNECT_TIMEOUT_SECONDS) -> AdminClient:
        """Return a connected admin client, or raise an error that names the flags to check."""
        from confluent_kafka import KafkaError, KafkaException
        from confluent_kafka.admin import AdminClient
        from tenacity import Retrying, retry_if_exception_type, stop_after_delay, wait_exponential

        # Only the latest error of each code is kept, because the client may be long-lived.
        errors: dict[int, str] = {}
        config = self.get_confluent_config()
        # With the default limit, a TLS alert parsed as a response size fails immediately.
        del config["receive.message.max.bytes"]
        config["error_cb"] = lambda error: errors.update({error.code(): error.str()})
        client, deadline = AdminClient(config), time.monotonic() + timeout_seconds

        def raise_if_fatal(_: object) -> None:
            client.poll(0)
            if cause := errors.get(KafkaError._AUTHENTICATION):
                raise self._make_error(cause, "--sasl-username, --sasl-password, --sasl-mechanism")
            if cause := errors.get(KafkaError._SSL):
                raise self._make_error(cause, "--tls-ca-file, and that the listener uses TLS")

        retry, stop = retry_if_exception_type(KafkaException), stop_after_delay(timeout_seconds)
        try:
            for attempt in Retrying(retry=retry, stop=stop, after=raise_if_fatal, reraise=True):
                get_timeout = wait_exponential(0.25, max=deadline - time.monotonic(), min=0.01)
                with attempt:
                    topic = self.get_topic("interactions")
                    client.list_topics(topic, timeout=get_timeout(attempt.retry_state))
        except KafkaException:
            errors.pop(KafkaError._ALL_BROKERS_DOWN, None)
            cause = next(iter(errors.values()), f"no answer in {timeout_seconds:g} s")
            raise self._make_error(cause, "--broker, and whether it needs --tls or SASL") from None
        return client

    def _make_error(self, cause: str, advice: str) -> ForebayError:
        cause = " ".join(_ERROR_CONTEXT_PATTERN.sub("", cause).split())
        return ForebayError(f"cannot connect to Kafka at {self.broker} ({cause}); check {advice}")

    def _create_tls_context(self) -> ssl.SSLContext:
        source = f"--tls-ca-file {self.tls_ca_file}"
        try:
            context = ssl.create_default_context(cafile=self.tls_ca_file)
            if self.tls_cert_file:
                source = f"--tls-cert-file {self.tls_cert_file} with its key {self.tls_key_file}"
                # Without a password, OpenSSL would prompt for one on the terminal.
                password = self.tls_key_password or ""
                context.load_cert_chain(self.tls_cert_file, self.tls_key_file, password)
        except OSError as error:
            raise ForebayError(
                f"cannot load {source}: {error.strerror}; "
                "provide readable PEM files, and --tls-key-password for an encrypted key"
            ) from None
        match_librdkafka_verification(context)
        return context


def _is_above_debug(record: logging.LogRecord) -> bool:
    return record.levelno > logging.DEBUG
