"""Issues anonymous ids to pages."""

from streams.web.parameters import NoParams
from streams.web.route import RequestContext
from streams.web.user_tokens import UserTokenCodec, Visitor


class VisitorHandler:
    def __init__(self, user_tokens: UserTokenCodec) -> None:
        self._user_tokens = user_tokens

    async def create_visitor(self, context: RequestContext, _: NoParams) -> Visitor:
        """A new anonymous id, and a user token for it.

        A page of an --allow-origin site needs no token. Nothing is stored until the first event.
        """
        return self._user_tokens.create_visitor()
