"""The list routes."""

from streams.serving.service import Recommendations, RecommendationService, SimilarItems
from streams.web.parameters import ItemListParams, SessionListParams, UserListParams
from streams.web.route import RequestContext


class RecommendationHandler:
    def __init__(self, service: RecommendationService) -> None:
        self._service = service

    async def get_user_list(
        self, context: RequestContext, params: UserListParams
    ) -> Recommendations:
        """A user's list. An unknown user gets popular items."""
        return await self._service.recommend_for_user(
            params.user, params, context.caller, context.forwarded
        )

    async def get_item_list(self, context: RequestContext, params: ItemListParams) -> SimilarItems:
        """Items like this one. An unknown item gets popular ones."""
        return await self._service.recommend_for_item(
            params.item, params.user, params, context.caller, context.forwarded
        )

    async def get_session_list(
        self, context: RequestContext, params: SessionListParams
    ) -> Recommendations:
        """A list for an anonymous visit or a basket. Unknown items are passed over."""
        return await self._service.recommend_for_session(
            params.item, params.basket, params.user, params, context.caller, context.forwarded
        )
