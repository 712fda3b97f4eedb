"""The fenced producer that writes a partition's changelog, samples and lists."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from functools import partial

from confluent_kafka import KafkaError, KafkaException, Message

from models.errors import ForebayError
from streams.kafka.admin_client import OUTAGE_TIMEOUT_SECONDS
from streams.kafka.connection import Connection
from streams.kafka.producer import create_producer
from streams.runtime.scheduling import iterate_chunks

Values = Sequence[bytes | None]
Headers = list[tuple[str, bytes]]
_FENCED_CODES = (KafkaError._FENCED, KafkaError.PRODUCER_FENCED, KafkaError.INVALID_PRODUCER_EPOCH)
# After transactional.id.expiration.ms or producer.id.expiration.ms without a write.
_EXPIRED_CODES = (
    KafkaError.INVALID_PRODUCER_ID_MAPPING,
    KafkaError.UNKNOWN_PRODUCER_ID,
    KafkaError.OUT_OF_ORDER_SEQUENCE_NUMBER,
)


class _ProducerExpiredError(ForebayError):
    """Kafka no longer knows the producer id, and has not committed the open transaction."""


class TransactionalProducer:
    """All owners of a partition share a transactional id, so Kafka fences all but the latest."""

    def __init__(
        self,
        connection: Connection,
        partition_id: int,
        transactional_id_suffix: str = "",
        confirm_ownership: Callable[[], Awaitable[None]] | None = None,
    ) -> None:
        """`confirm_ownership` raises in a former owner. Without it, an expired id is an error."""
        self._confirm_ownership = confirm_ownership
        self._connection = connection
        self._partition_id = partition_id
        suffix = transactional_id_suffix or f"partition-{partition_id}"
        config = {
            "transactional.id": f"{connection.name}.{suffix}",
            "transaction.timeout.ms": OUTAGE_TIMEOUT_SECONDS * 1000,
            "linger.ms": 100,  # a commit does not wait for it
            "log_level": 0,
        }
        self._producer = create_producer(connection, **config)
        self._queued: list[tuple[str, Sequence[bytes], Values]] = []
        self.queued_count = self.queued_bytes = 0
        self._uncommitted: list[tuple[str, Sequence[bytes], Values, Headers | None]] = []
        self.state_end_offset = 0
        """The offset after the last message delivered to the changelog or the catalog."""

    async def init_transactions(self) -> None:
        """Fence any former owner, and abort its open transaction."""
        await self._run_and_begin(self._producer.init_transactions)

    def enqueue(self, topic_suffix: str, keys: Sequence[bytes], values: Values) -> None:
        """Queue messages for the next commit, in order."""
        if keys:
            self._queued.append((topic_suffix, keys, values))
            self.queued_count += len(keys)
            self.queued_bytes += sum(map(len, filter(None, values)))

    def take_queued(self) -> list[tuple[str, Sequence[bytes], Values]]:
        queued, self._queued = self._queued, []
        self.queued_count = self.queued_bytes = 0
        return queued

    async def produce(
        self,
        topic_suffix: str,
        keys: Sequence[bytes],
        values: Values,
        headers: Headers | None = None,
    ) -> None:
        """Add messages to the open transaction, each with the same `headers`."""
        if keys:
            self._uncommitted.append((topic_suffix, keys, values, headers))
            await self._produce(topic_suffix, keys, values, headers)

    async def _produce(
        self, topic_suffix: str, keys: Sequence[bytes], values: Values, headers: Headers | None
    ) -> None:
        topic, partition_id = self._connection.get_topic(topic_suffix), self._partition_id
        produce: Callable[..., None] = self._producer.produce
        is_state_topic = topic_suffix in ("users-changelog", "catalog")
        on_delivery = self._update_offset if is_state_topic else None
        if headers:
            produce = partial(produce, headers=headers)
        try:
            async for chunk in iterate_chunks(values):
                *leading, (last_key, last_value) = zip(keys[chunk], values[chunk], strict=True)
                for key, value in leading:
                    produce(topic, value, key, partition_id)
                produce(topic, last_value, last_key, partition_id, on_delivery)
        except KafkaException as error:
            if error.args[0].code() == KafkaError._STATE:
                return  # the transaction has failed, and `commit_transaction` raises the cause
            if error.args[0].code() == KafkaError._FATAL:
                await self._run_in_thread(self._producer.abort_transaction)  # raises the cause
            raise self._translate_error(error.args[0]) from None

    async def commit_transaction(self) -> None:
        """Kafka commits the transaction only if every message in it was delivered."""
        if not self._uncommitted:
            return
        try:
            await self._run_and_begin(self._producer.commit_transaction)
        except _ProducerExpiredError:
            if self._confirm_ownership is None:
                raise
            await self._renew_producer_id(self._confirm_ownership)
            for messages in self._uncommitted:
                await self._produce(*messages)
            await self._run_and_begin(self._producer.commit_transaction)
        self._uncommitted = []

    async def _renew_producer_id(self, confirm_ownership: Callable[[], Awaitable[None]]) -> None:
        """The abort sends InitProducerId with the old producer id (KIP-360).

        Kafka rejects that if a new owner holds the transactional id, whereas a new producer would
        fence that owner. `confirm_ownership` covers a new owner whose id has expired as well.
        """
        await confirm_ownership()
        await self._run_and_begin(self._producer.abort_transaction)
        await confirm_ownership()  # the process may have been suspended since the first check

    def close(self) -> None:
        del self._producer

    def _update_offset(self, _: KafkaError | None, message: Message) -> None:
        self.state_end_offset = max(self.state_end_offset, (message.offset() or 0) + 1)

    async def _run_and_begin(self, operation: Callable[[float], None]) -> None:
        """Run `operation`, then begin a transaction. Both block, so they share a thread."""

        def run_and_begin(timeout_seconds: float) -> None:
            operation(timeout_seconds)
            self._producer.begin_transaction()

        await self._run_in_thread(run_and_begin)

    async def _run_in_thread(self, operation: Callable[[float], None]) -> None:
        try:
            await asyncio.to_thread(operation, OUTAGE_TIMEOUT_SECONDS)
        except KafkaException as error:
            raise self._translate_error(error.args[0]) from None

    def _translate_error(self, error: KafkaError) -> ForebayError:
        if error.code() in _FENCED_CODES or "fenced" in error.str():
            return ForebayError(
                f"another worker has taken over partition {self._partition_id}, as this one "
                "was unresponsive. Nothing was lost or overwritten; start this worker again."
            )
        is_expired = error.code() in _EXPIRED_CODES and error.txn_requires_abort()
        error_type = _ProducerExpiredError if is_expired else ForebayError
        return error_type(f"cannot commit partition {self._partition_id} to Kafka: {error.str()}")
