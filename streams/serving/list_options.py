"""The options that every list route accepts, and the query that they describe."""

from typing import Annotated

from msgspec import Meta, Struct

from models.config import ENGINES, MAX_LIST_SIZE, EngineName
from models.placement import MAX_CANDIDATES, MAX_CATEGORIES
from models.query import Query

MAX_IDS = 500
MAX_PARAMETERS = 32
MAX_PARAMETER_LENGTH = 1024

ParameterName = Annotated[str, Meta(min_length=1, max_length=100)]
ParameterText = Annotated[str, Meta(max_length=MAX_PARAMETER_LENGTH)]


class ListOptions(Struct, kw_only=True):
    n: Annotated[
        Annotated[int, Meta(ge=1, le=MAX_LIST_SIZE)] | None,
        Meta(description=f"Items in the list, from 1 to {MAX_LIST_SIZE}."),
    ] = None
    offset: Annotated[
        int,
        Meta(
            ge=0,
            lt=MAX_LIST_SIZE,
            description=f"Items to skip. `offset` plus `n` is at most {MAX_LIST_SIZE}.",
        ),
    ] = 0
    placement: Annotated[
        str, Meta(max_length=256, description="A stored placement's name. Default: `default`.")
    ] = ""
    filter: Annotated[
        str, Meta(description="A SQL condition on attributes. Not with a user token.")
    ] = ""
    boost: Annotated[
        str, Meta(description="A SQL expression that multiplies the score. Not with a user token.")
    ] = ""
    param: Annotated[
        dict[ParameterName, ParameterText],
        Meta(
            max_length=MAX_PARAMETERS,
            description=f"`param.NAME` is the value of `:NAME`. Up to {MAX_PARAMETERS}, "
            f"of at most {MAX_PARAMETER_LENGTH} characters each.",
        ),
    ] = {}
    category: Annotated[
        list[str],
        Meta(
            max_length=MAX_CATEGORIES,
            description=f"Up to {MAX_CATEGORIES} path prefixes, with levels joined by ` > `. "
            "An item must be in one of them.",
        ),
    ] = []
    candidate: Annotated[
        list[str],
        Meta(
            max_length=MAX_CANDIDATES,
            description=f"Up to {MAX_CANDIDATES} items to rank, instead of the whole catalog.",
        ),
    ] = []
    exclude: Annotated[
        list[str], Meta(max_length=MAX_IDS, description=f"Up to {MAX_IDS} items to leave out.")
    ] = []
    diversity: Annotated[
        Annotated[float, Meta(ge=0, le=1)] | None,
        Meta(description="How far to trade accuracy for varied categories, from 0 to 1."),
    ] = None
    engine: Annotated[EngineName | None, Meta(description=f"One of {', '.join(ENGINES)}.")] = None

    def apply_to_query(self, query: Query) -> Query:
        """Return `query` with these options. An empty text is the same as an omitted one."""
        return query._replace(
            engine=self.engine,
            list_size=self.n,
            offset=self.offset,
            placement=self.placement or None,
            filter=self.filter or None,
            boost=self.boost or None,
            parameters=self.param,
            categories=[prefix for prefix in self.category if prefix],
            candidate_ids=self.candidate or None,
            excluded_ids=[*query.excluded_ids, *self.exclude],
            diversity=self.diversity,
        )
