"""Builds the query for a user, an item or a session, before any option applies."""

import numpy as np

from models.interactions.user_interactions import UserInteractions, make_interactions
from models.kernels.vocabulary import Vocabulary
from models.query import Query
from models.ranking.filters import get_excluded_items
from streams.serving.caller import Caller, Role
from streams.serving.user_lookup import UserLookup
from streams.serving.worker_view import WorkerView, require_restored_model


class QueryBuilder:
    """Each method raises `RemotePartitionError` if another worker owns `user_id`."""

    def __init__(self, worker: WorkerView, vocabulary: Vocabulary, users: UserLookup) -> None:
        self._worker, self._vocabulary, self._users = worker, vocabulary, users

    def build_user_query(self, user_id: str, caller: Caller, forwarded: str | None) -> Query:
        return Query(self._get_interactions(user_id, caller, forwarded))

    def build_item_query(
        self, item_id: str, user_id: str | None, caller: Caller, forwarded: str | None
    ) -> Query:
        require_restored_model(self._worker)
        item_index = self._vocabulary.get_index(item_id)
        return Query(
            UserInteractions.empty([""]),
            excluded_ids=self._get_excluded_ids(user_id, caller, forwarded),
            similar_to=np.array([item_index], np.int32) if item_index >= 0 else None,
        )

    def build_session_query(
        self, item_ids: list[str], user_id: str | None, caller: Caller, forwarded: str | None
    ) -> Query:
        """`item_ids` is ordered oldest first; a repeated id keeps its last position."""
        require_restored_model(self._worker)
        distinct_ids = list(dict.fromkeys(reversed(item_ids)))[::-1]
        item_indices = self._vocabulary.get_indices(distinct_ids)
        session = UserInteractions.from_user("", make_interactions(item_indices[item_indices >= 0]))
        return Query(session, excluded_ids=self._get_excluded_ids(user_id, caller, forwarded))

    def _get_excluded_ids(
        self, user_id: str | None, caller: Caller, forwarded: str | None
    ) -> list[str]:
        """Return what the user's own list excludes. An exclusion is never shown as `because`."""
        if user_id is None:
            return []
        interactions = self._get_interactions(user_id, caller, forwarded)
        return self._vocabulary.get_ids(get_excluded_items(interactions.values))

    def _get_interactions(
        self, user_id: str, caller: Caller, forwarded: str | None
    ) -> UserInteractions:
        caller.require_user_access(user_id, "user")
        # After a logout, the browser's next user holds the token of an id that aliases the account.
        if caller.role is Role.PAGE:
            return self._users.read_own_state(user_id, forwarded).interactions
        return self._users.resolve_state(user_id, forwarded).interactions
