"""Model settings, separate from the kernels so that `--help` does not import Numba."""

from typing import Annotated, Literal, get_args

from msgspec import Meta, Struct

EngineName = Literal["blend", "ibcf", "cosine", "tpr", "popular", "new_arrivals", "recently_viewed"]
ENGINES: tuple[str, ...] = get_args(EngineName)
MAX_LIST_SIZE = 1000


class UserStateConfig(Struct, frozen=True):
    reservoir: Annotated[
        int, Meta(ge=0, description="Items drawn uniformly from all that a user has had.")
    ] = 100
    recent: Annotated[
        int, Meta(ge=0, description="Newest items of a user, sampled beside the reservoir.")
    ] = 50
    seen: Annotated[
        int, Meta(ge=1, description="Newest items of a user that are remembered, to exclude them.")
    ] = 4096
    dislikes: Annotated[
        int, Meta(ge=0, description="Newest dislikes of a user that outlast the seen set.")
    ] = 1024
    seed: Annotated[int, Meta(ge=0, description="Seed of the reservoirs' draw.")] = 0

    def __post_init__(self) -> None:
        if self.recent > self.seen:
            raise ValueError(f"recent ({self.recent}) must not exceed seen ({self.seen})")


class IbcfConfig(Struct, frozen=True, forbid_unknown_fields=True):
    neighbours: Annotated[
        int, Meta(ge=1, le=1000, description="Most similar items kept for an item, at most.")
    ] = 200
    cosine_neighbours: Annotated[
        int, Meta(ge=1, le=1000, description="The same for the cosine engine.")
    ] = 100
    pair_window: Annotated[
        int, Meta(ge=1, le=1000, description="Most places apart in a sample that form a pair.")
    ] = 8
    rebuild_share: Annotated[
        float,
        Meta(
            gt=0,
            le=1,
            description="Under load, an item's neighbours are rebuilt once its changes reach this "
            "share of its users.",
        ),
    ] = 0.2


class PopularConfig(Struct, frozen=True, forbid_unknown_fields=True):
    half_life_days: Annotated[
        float,
        Meta(ge=0.001, description="Days in which an event loses half its effect on popularity."),
    ] = 2.3


class RdfConfig(Struct, frozen=True, forbid_unknown_fields=True):
    user_search: Annotated[
        Literal["topics", "published", "scan"],
        Meta(
            description="How tpr finds a user's neighbours: RDF around reference topics (exact "
            "and fastest), RDF as published, or a full scan."
        ),
    ] = "topics"
    reference_users: Annotated[
        int, Meta(description="Reference users of the published search.", ge=1, le=16)
    ] = 3
    theta: Annotated[
        float,
        Meta(
            description="ϑ of the published search, as a share of the distance from each "
            "reference user to the farthest user.",
            gt=0,
        ),
    ] = 0.1


class TprConfig(Struct, frozen=True, forbid_unknown_fields=True):
    kappa: Annotated[
        float,
        Meta(description="κ: how much of a topic's weight passes to its parent.", ge=0, le=1),
    ] = 0.75
    user_neighbours: Annotated[
        int, Meta(description="Users in a tpr neighbourhood, at most.", ge=1, le=1000)
    ] = 20
    rdf: RdfConfig = RdfConfig()


class EngineConfig(Struct, frozen=True, forbid_unknown_fields=True):
    engine: Annotated[EngineName, Meta(description="The engine of published lists.")] = "blend"
    list_size: Annotated[int, Meta(ge=1, le=MAX_LIST_SIZE, description="Items in a list.")] = 10
    diversity: Annotated[
        float, Meta(ge=0, le=1, description="How far lists trade accuracy for varied categories.")
    ] = 0.0
    catalog_only: Annotated[
        Literal["auto", "always", "never"],
        Meta(description="Recommend only items of the catalog; auto does so once one is loaded."),
    ] = "auto"
    ibcf: IbcfConfig = IbcfConfig()
    popular: PopularConfig = PopularConfig()
    tpr: TprConfig = TprConfig()
