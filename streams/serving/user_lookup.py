"""Finds a user's state on this worker, or else the worker that owns it.

A forwarded request is forwarded again only after it has followed another alias, and aliases are
counted, so no request can loop. A `forwarded` parameter is the request's `FORWARDED_HEADER`.
"""

import time
from urllib.parse import quote, unquote

from models.kernels.vocabulary import Vocabulary
from streams.formats.identity import MAX_ALIAS_HOPS, decode_alias
from streams.formats.partitioning import get_partition
from streams.formats.report import get_live_reports
from streams.formats.user_state import DecodedStates, ReadOnlyStateDecoder
from streams.kafka.manifest import Manifest
from streams.messages.validation import ValidationError, validate_id
from streams.serving.errors import ApiError
from streams.serving.worker_view import WorkerView
from streams.state.user_store import UserStateStore

FORWARDED_HEADER = "Forebay-Forwarded"
"""`deployment id;number of aliases followed;user id that they lead to`"""


class RemotePartitionError(Exception):
    """The request must be sent to `owner_url`, with `forwarded` as its `FORWARDED_HEADER`."""

    def __init__(self, owner_url: str, forwarded: str) -> None:
        super().__init__(owner_url)
        self.owner_url, self.forwarded = owner_url, forwarded


class UserLookup:
    def __init__(self, worker: WorkerView, manifest: Manifest, vocabulary: Vocabulary) -> None:
        self._worker, self._deployment_id = worker, manifest.id
        self.partition_count = manifest.partition_count
        self.decoder = ReadOnlyStateDecoder(vocabulary)

    def get_store(
        self, partition_id: int, forwarded: str | None, hop_count: int = 0, user_id: str = ""
    ) -> UserStateStore:
        """Return the store of an owned partition. It is valid only until the next `await`."""
        previous_hop_count, _ = self._parse_forwarded(forwarded)
        if (store := self._worker.get_user_store(partition_id)) is not None:
            return store
        if forwarded is None or hop_count > previous_hop_count:
            for peer in get_live_reports(self._worker.reports, time.time()):
                is_owner = partition_id in peer.partitions and peer.state == "running"
                if is_owner and peer.worker != self._worker.id:
                    header = f"{self._deployment_id};{hop_count};{quote(user_id)}"
                    raise RemotePartitionError(peer.url, header)
        raise ApiError(503, f"partition {partition_id} is being reassigned or restored")

    def read_value(self, user_id: str, forwarded: str | None, hop_count: int = 0) -> bytes | None:
        """Return the encoded state or alias of `user_id`, reached through `hop_count` aliases."""
        partition_id = get_partition(user_id, self.partition_count)
        store = self.get_store(partition_id, forwarded, hop_count, user_id if hop_count else "")
        return store.get_values([user_id.encode()])[0]

    def resolve_state(self, user_id: str, forwarded: str | None) -> DecodedStates:
        """Return the state of `user_id` after following aliases. An unknown user's is empty."""
        hop_count, target_id = self._parse_forwarded(forwarded)
        user_id = target_id if hop_count else user_id
        while True:
            value = self.read_value(user_id, forwarded, hop_count)
            if not (alias := decode_alias(value)) or hop_count >= MAX_ALIAS_HOPS:
                return self.decoder.decode([user_id], [value])
            hop_count, user_id = hop_count + 1, alias.user_id

    def read_own_state(self, user_id: str, forwarded: str | None) -> DecodedStates:
        """Return the state of `user_id` itself, whatever `forwarded` names. An alias's is empty."""
        value = self.read_value(user_id, forwarded)
        return self.decoder.decode([user_id], [None if decode_alias(value) else value])

    def _parse_forwarded(self, forwarded: str | None) -> tuple[int, str]:
        if forwarded is None:
            return 0, ""
        try:
            deployment_id, hop_count, user_id = forwarded.split(";")
            parsed = max(0, int(hop_count)), user_id and validate_id(unquote(user_id))
        except ValueError, ValidationError:
            raise ApiError(400, f"the header {FORWARDED_HEADER} is reserved for workers") from None
        if deployment_id != self._deployment_id:
            raise ApiError(503, "the owner's --web-url points to a worker of another deployment")
        return parsed
