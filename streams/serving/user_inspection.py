"""Inspection of users: their state, profile and neighbors, the user table and the RDF index."""

from itertools import pairwise

from msgspec import Struct

from models.engine import Engine
from models.errors import ForebayError
from models.interactions.flags import DISLIKED, EXCLUDED, RECENT, RESERVOIR
from models.interactions.reservoir import extract_samples
from streams.formats.identity import MIN_USER_KEY, decode_alias
from streams.formats.partitioning import get_partition
from streams.formats.user_state import DecodedStates
from streams.runtime.scheduling import iterate_chunks
from streams.serving.errors import ApiError
from streams.serving.user_lookup import UserLookup
from streams.serving.worker_view import WorkerView, require_restored_model

_MAX_PROFILE_CATEGORIES = 500


class Entry(Struct, gc=False):
    item: str
    title: str | None
    time: float
    weight: float
    excluded: bool
    disliked: bool


class RecordCounts(Struct):
    """Of distinct items. `seen` is all that the record holds; `sampled` is what the model gets."""

    seen: int
    reservoir: int
    recent: int
    sampled: int
    excluded: int
    disliked: int


class Record(Struct):
    """Entries come oldest first."""

    user: str
    partition: int
    as_of: float
    reservoir: list[Entry]
    recent: list[Entry]
    disliked: list[Entry]
    counts: RecordCounts


class Topic(Struct):
    path: list[str]
    share: float


class Profile(Struct):
    """The largest topics first. A topic's share leaves out those of the topics below it."""

    user: str
    topics: list[Topic]


class Neighbour(Struct):
    user: str
    distance: float


class Neighbourhood(Struct):
    """Nearest first. The search computed the distance to `examined` of the `users` in the index."""

    user: str
    neighbours: list[Neighbour]
    examined: int
    users: int


class UserRow(Struct):
    user: str
    seen: int
    newest: Entry | None
    merged_into: str | None


class UserPage(Struct):
    partition: int
    partitions: int
    users: list[UserRow]
    next: str | None


class ReferenceUser(Struct):
    """`user` is null if their profile has since changed or gone."""

    user: str | None
    theta: float


class RdfIndex(Struct):
    """Of the worker that answers. Only the `published` search has reference users."""

    search: str
    users: int
    waiting: int
    topics: int
    theta: float
    reference_users: list[ReferenceUser]
    examined_share: float
    bytes: int


class UserInspector:
    def __init__(self, worker: WorkerView, engine: Engine, users: UserLookup) -> None:
        self._worker, self._engine, self._users = worker, engine, users

    def get_state(self, user_id: str, forwarded: str | None) -> Record:
        state = self._require_state(user_id, forwarded)
        values = state.interactions.values
        reservoir, recent, excluded, disliked = (
            (values["flags"] & flag).nonzero()[0].tolist()
            for flag in (RESERVOIR, RECENT, EXCLUDED, DISLIKED)
        )
        sample = extract_samples(state.interactions).values
        return Record(
            user_id,
            get_partition(user_id, self._users.partition_count),
            float(values["time"][-1]),
            self._describe_interactions(state, reservoir),
            self._describe_interactions(state, recent),
            self._describe_interactions(state, disliked),
            RecordCounts(*map(len, (values, reservoir, recent, sample, excluded, disliked))),
        )

    def get_profile(self, user_id: str, forwarded: str | None) -> Profile:
        interactions = self._require_state(user_id, forwarded).interactions
        shares = list(self._engine.get_category_profile(interactions).items())
        categories = [Topic(list(path), share) for path, share in shares[:_MAX_PROFILE_CATEGORIES]]
        return Profile(user_id, categories)

    def find_neighbors(self, user_id: str, forwarded: str | None) -> Neighbourhood:
        interactions = self._require_state(user_id, forwarded).interactions
        try:
            distances, examined_count = self._engine.find_similar_users(interactions)
        except ForebayError as error:
            raise ApiError(409, str(error)) from None
        neighbors = [Neighbour(*pair) for pair in distances.items()]
        user_count = self._engine.get_tpr_stats().user_count
        return Neighbourhood(user_id, neighbors, examined_count, user_count)

    async def list_users(
        self, partition_id: int, after_id: str | None, limit: int, forwarded: str | None
    ) -> UserPage:
        partition_count = self._users.partition_count
        if partition_id >= partition_count:
            raise ApiError(400, f"`partition` must be from 0 to {partition_count - 1}", "partition")
        store = self._users.get_store(partition_id, forwarded)
        start_key = after_id.encode() + b"\0" if after_id else MIN_USER_KEY
        keys = store.list_stored_keys(start_key, None, limit + 1)
        user_ids, values = [key.decode() for key in keys[:limit]], store.get_values(keys[:limit])
        rows = []
        async for chunk in iterate_chunks(values):
            states = self._users.decoder.decode(user_ids[chunk], values[chunk])
            ranges = pairwise(states.interactions.offsets.tolist())
            for user_id, value, (start, end) in zip(
                user_ids[chunk], values[chunk], ranges, strict=True
            ):
                if alias := decode_alias(value):
                    rows.append(UserRow(user_id, 0, None, alias.user_id))
                elif value is not None:
                    newest = (
                        self._describe_interactions(states, [end - 1])[0] if end > start else None
                    )
                    rows.append(UserRow(user_id, end - start, newest, None))
        return UserPage(partition_id, partition_count, rows, user_ids[-1] if keys[limit:] else None)

    def describe_rdf_index(self) -> RdfIndex:
        require_restored_model(self._worker)
        stats = self._engine.get_tpr_stats()
        references = zip(stats.reference_user_ids, stats.thetas, strict=True)
        return RdfIndex(
            stats.user_search,
            stats.user_count,
            stats.dirty_user_count,
            stats.category_count,
            self._engine.config.tpr.rdf.theta,
            [ReferenceUser(user_id or None, theta) for user_id, theta in references],
            stats.examined_share,
            stats.nbytes,
        )

    def _require_state(self, user_id: str, forwarded: str | None) -> DecodedStates:
        value = self._users.read_value(user_id, forwarded)
        if alias := decode_alias(value):
            message = f"{user_id!r} was merged into {alias.user_id!r}"
            raise ApiError(404, message, merged_into=alias.user_id)
        if value is None:
            raise ApiError(404, f"there is no record of the user {user_id!r}")
        return self._users.decoder.decode([user_id], [value])

    def _describe_interactions(self, states: DecodedStates, positions: list[int]) -> list[Entry]:
        ids, get_title = states.item_ids, self._engine.catalog.get_title
        rows = states.interactions.values[positions][["item", "weight", "time", "flags"]].tolist()
        return [
            Entry(ids[k], get_title(item), time, weight, flags & EXCLUDED > 0, flags & DISLIKED > 0)
            for k, (item, weight, time, flags) in zip(positions, rows, strict=True)
        ]
