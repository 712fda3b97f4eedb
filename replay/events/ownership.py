"""Resolves the user that owns each event after merges and forgets, by the worker's rules."""

from collections import defaultdict

import numpy as np
from numpy.typing import NDArray


def resolve_owners(
    users: NDArray[np.int32],
    sources: NDArray[np.int32],
    anonymous_ids: NDArray[np.int32],
    times: NDArray[np.float64],
    command_mask: NDArray[np.bool_],
) -> NDArray[np.int32]:
    """Return each row's final user index: -1 for a merge, a forget, or an erased event.

    Rows are in time order. `sources` is -1 except in a merge, and `anonymous_ids` is -1 except in
    a forget that carries one.
    """
    graph = _IdentityGraph()
    columns = (array.tolist() for array in (users, sources, anonymous_ids, times, command_mask))
    events = zip(*columns, strict=True)
    for row, (user, source, anonymous_id, time, is_command) in enumerate(events):
        if source >= 0:
            graph.merge_id(source, user, time)
        elif is_command:
            graph.forget_user(user, time)
            if anonymous_id >= 0:
                graph.forget_anonymous_id(anonymous_id, time)
        else:
            graph.add_event(row, user, time)
    owners = np.full(len(users), -1, np.int32)
    for user, rows in graph.rows_by_user.items():
        owners[rows] = user
    return owners


class _IdentityGraph:
    def __init__(self) -> None:
        self.rows_by_user: dict[int, list[int]] = defaultdict(list)
        self._aliases: dict[int, int] = {}
        self._shared_ids: set[int] = set()
        self._used_ids: dict[int, set[int]] = defaultdict(set)  # by account: aliased or shared
        self._erasure_times: dict[int, float] = {}

    def add_event(self, row: int, user: int, time: float) -> None:
        if time > self._erasure_times.get(user, -1):
            self.rows_by_user[self._find_account(user)].append(row)

    def merge_id(self, source: int, target: int, time: float) -> None:
        account = self._find_account(target)
        if self._find_account(source) == account or time <= self._erasure_times.get(source, -1):
            return
        self._used_ids[account].add(source)
        self._share_if_aliased(source)
        if source not in self._shared_ids:
            self._aliases[source] = account
            self.rows_by_user[account] += self.rows_by_user.pop(source, [])

    def forget_user(self, user: int, time: float) -> None:
        """Erase the account of `user`, and the state of every id that the account used."""
        pending = [self._find_account(user)]
        while pending:
            erased = pending.pop()
            self.rows_by_user.pop(erased, None)
            self._aliases.pop(erased, None)
            self._erasure_times[erased] = time
            pending += self._used_ids.pop(erased, ())

    def forget_anonymous_id(self, anonymous_id: int, time: float) -> None:
        """Call after the forget of its account, so that a remaining alias is another account's."""
        self._share_if_aliased(anonymous_id)
        self.forget_user(anonymous_id, time)

    def _share_if_aliased(self, user: int) -> None:
        if self._aliases.pop(user, None) is not None:
            self._shared_ids.add(user)

    def _find_account(self, user: int) -> int:
        while user in self._aliases:
            user = self._aliases[user]
        return user
