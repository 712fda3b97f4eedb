"""The nearest-neighbor searches that Weng et al. compare, and Forebay's default."""

from collections.abc import Callable

import numpy as np
from msgspec.structs import replace

from models.config import EngineConfig, UserStateConfig
from models.engine import Engine
from models.interactions.user_interactions import UserInteractions
from models.kernels.arrays import Int32Array
from replay.evaluation.event_log import EventLog
from replay.evaluation.offline import OfflinePipeline
from replay.evaluation.splits import EventBatch

SEARCHES = "Full scan", "RDF as published", "RDF, default", "R-tree", "Random"
SCAN, PUBLISHED, DEFAULT, RTREE, RANDOM = SEARCHES
_USER_SEARCH_SETTINGS = {PUBLISHED: "published", DEFAULT: "topics"}

type NeighborSearch = Callable[[UserInteractions], Int32Array]


def train_tpr(search: str, log: EventLog, train: EventBatch, base: EngineConfig) -> OfflinePipeline:
    """Return a TPR pipeline that uses `search`, trained on `train` without sampling."""
    rdf = replace(base.tpr.rdf, user_search=_USER_SEARCH_SETTINGS.get(search, "scan"))
    config = replace(base, engine="tpr", tpr=replace(base.tpr, rdf=rdf))
    pipeline = OfflinePipeline(log, UserStateConfig(reservoir=len(log.vocabulary)), config)
    pipeline.learn(train)
    if make_search := {RTREE: _make_rtree_search, RANDOM: _make_random_search}.get(search):
        pipeline.engine.tpr.custom_search = make_search(pipeline.engine)
    return pipeline


def _make_rtree_search(engine: Engine) -> NeighborSearch:
    from rtree.index import Index, Property

    profiles = engine.tpr.build_profile_matrix()
    user_indices = np.flatnonzero(np.diff(profiles.indptr))
    if not len(user_indices):
        return lambda histories: np.full((len(histories), 1), -1, np.int32)
    # libspatialindex requires at least two dimensions.
    padding = ((0, 0), (0, profiles.shape[1] < 2))
    points = np.pad(profiles[user_indices].toarray(), padding)
    tree = Index((user_indices, points, points), properties=Property(dimension=points.shape[1]))
    count = min(engine.config.tpr.user_neighbours + 1, len(user_indices))

    def find_neighbors(histories: UserInteractions) -> Int32Array:
        targets = np.pad(engine.tpr.build_profile_matrix(histories).toarray(), padding)
        neighbors, _ = tree.nearest_v(  # type: ignore[no-untyped-call]
            targets, targets, num_results=count, strict=True
        )
        return _drop_query_users(engine, histories.user_ids, neighbors.reshape(-1, count))

    return find_neighbors


def _make_random_search(engine: Engine) -> NeighborSearch:
    rng = np.random.default_rng(0)
    count = min(engine.config.tpr.user_neighbours + 1, engine.user_count)

    def find_neighbors(histories: UserInteractions) -> Int32Array:
        rows = [rng.choice(engine.user_count, count, replace=False) for _ in histories.user_ids]
        return _drop_query_users(engine, histories.user_ids, np.array(rows))

    return find_neighbors


def _drop_query_users(engine: Engine, user_ids: list[str], neighbors: Int32Array) -> Int32Array:
    """Remove from each row of `neighbors` its own user if present, or else its last element."""
    user_indices = np.array([engine.samples.user_indices.get(user_id, -1) for user_id in user_ids])
    order = np.argsort(neighbors == user_indices[:, None], axis=1, kind="stable")
    return np.take_along_axis(neighbors, order[:, :-1], axis=1).astype(np.int32)
