"""The authenticated sender of a request."""

from enum import IntEnum
from typing import NamedTuple

from streams.serving.errors import ApiError


class Role(IntEnum):
    """Each role may call the routes of the lower ones."""

    ANYONE = 0
    VISITOR = 1
    """A page of an allowed origin that has no token yet."""
    PAGE = 2
    """The holder of a user token."""
    STOREFRONT = 3
    ADMIN = 4


class Caller(NamedTuple):
    role: Role
    user_id: str | None = None
    """The subject of a user token. None for every role but `PAGE`."""

    def require_user_access(self, user_id: str, parameter: str) -> None:
        if self.role is Role.PAGE and user_id != self.user_id:
            raise ApiError(403, "a user token opens only the user in its `sub` claim", parameter)
