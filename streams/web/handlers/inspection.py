"""The admin's routes for inspecting users, items and the RDF index."""

from streams.serving.item_inspection import Categories, ItemInspector, Product, Products
from streams.serving.user_inspection import (
    Neighbourhood,
    Profile,
    RdfIndex,
    Record,
    UserInspector,
    UserPage,
)
from streams.web.parameters import (
    CategoryParams,
    ItemParams,
    ItemSearchParams,
    NoParams,
    UserPageParams,
    UserParams,
)
from streams.web.route import RequestContext


class InspectionHandler:
    def __init__(self, users: UserInspector, items: ItemInspector) -> None:
        self._users, self._items = users, items

    async def get_user(self, context: RequestContext, params: UserParams) -> Record:
        """A user's record: reservoir, recent items, dislikes and counts."""
        return self._users.get_state(params.user, context.forwarded)

    async def get_profile(self, context: RequestContext, params: UserParams) -> Profile:
        """A user's taxonomy profile."""
        return self._users.get_profile(params.user, context.forwarded)

    async def get_neighbors(self, context: RequestContext, params: UserParams) -> Neighbourhood:
        """A user's RDF neighbours, their distances, and how many users were examined."""
        return self._users.find_neighbors(params.user, context.forwarded)

    async def list_users(self, context: RequestContext, params: UserPageParams) -> UserPage:
        """One partition's users, in the order of their ids. A new one appears at its checkpoint."""
        return await self._users.list_users(
            params.partition, params.after, params.n, context.forwarded
        )

    async def get_rdf_index(self, context: RequestContext, _: NoParams) -> RdfIndex:
        """The RDF index: its reference users, ϑ, and the share of users that searches examine."""
        return self._users.describe_rdf_index()

    async def get_item(self, context: RequestContext, params: ItemParams) -> Product:
        """An item's title, categories, availability and attributes."""
        return self._items.get_item(params.item)

    async def search_items(self, context: RequestContext, params: ItemSearchParams) -> Products:
        """The item with this id, then a category's items by title. Without `q`, its most popular."""  # noqa: E501
        return await self._items.search_items(params.q, params.category, params.n)

    async def list_categories(self, context: RequestContext, params: CategoryParams) -> Categories:
        """The categories directly under one, or the top ones."""
        return self._items.list_categories(params.category)
