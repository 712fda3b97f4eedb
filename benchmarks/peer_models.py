"""Baseline recommenders and their hyperparameter grids. Each (user, item) pair occurs once."""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import product
from typing import Any

import numpy as np
from implicit.cpu.als import AlternatingLeastSquares
from implicit.nearest_neighbours import BM25Recommender, CosineRecommender
from numpy.typing import NDArray
from rtrec.models import SLIM
from scipy.linalg import inv
from scipy.sparse import csr_matrix

from models.interactions.user_interactions import UserInteractions

Scorer = Callable[[Any], NDArray[np.float32]]
"""Maps weighted interactions (a sparse matrix, queries × items) to a score for every item."""


@dataclass(frozen=True)
class Peer:
    name: str
    fit: Callable[..., Scorer]
    grid: list[dict[str, Any]]
    stream_fit_count: int


def build_matrix(interactions: UserInteractions, item_count: int, decay: float = 1.0) -> Any:
    """Return users × items, where a user's r-th newest item has weight `decay ** r`."""
    offsets, values = interactions.offsets, interactions.values
    ages = np.repeat(offsets[1:] - 1, interactions.lengths) - np.arange(len(values))
    weights = decay**ages
    weights[weights < 1e-4] = 0
    columns = values["item"].copy()
    weighted = csr_matrix((weights, columns, offsets.copy()), (len(interactions), item_count))
    weighted.eliminate_zeros()
    return weighted


def fit_popularity(train: UserInteractions, item_count: int, half_life_days: float) -> Scorer:
    times = train.values["time"]
    weights = 0.5 ** ((times.max() - times) / (half_life_days * 86400))
    counts = np.bincount(train.values["item"], weights, item_count).astype(np.float32)
    return lambda query: np.broadcast_to(counts, (query.shape[0], item_count))


def fit_cosine(train: UserInteractions, item_count: int, **hyperparameters: Any) -> Scorer:
    model = CosineRecommender(num_threads=1, **hyperparameters)
    model.fit(build_matrix(train, item_count), show_progress=False)
    return _make_similarity_scorer(model.similarity)


def fit_bm25(train: UserInteractions, item_count: int, **hyperparameters: Any) -> Scorer:
    model = BM25Recommender(num_threads=1, **hyperparameters)
    model.fit(build_matrix(train, item_count), show_progress=False)
    return _make_similarity_scorer(model.similarity)


def fit_als(train: UserInteractions, item_count: int, **hyperparameters: Any) -> Scorer:
    model = AlternatingLeastSquares(num_threads=1, random_state=0, **hyperparameters)
    model.fit(build_matrix(train, item_count), show_progress=False)
    factors = model.item_factors
    ridge = factors.T @ factors + model.regularization * np.eye(model.factors, dtype=np.float32)
    projection = factors @ inv(ridge)

    def score_items(query: Any) -> NDArray[np.float32]:
        # implicit reads a weight as a confidence; a decayed item should be a weaker preference.
        query = query.astype(np.float32)
        if (query.data < 1).any():
            users = query @ projection
        else:
            users = model.recalculate_user(np.arange(query.shape[0]), query)
        return np.asarray(users @ factors.T)

    return score_items


def fit_ease(train: UserInteractions, item_count: int, l2: float) -> Scorer:
    """Steck 2019: B = I − P / diag(P), with P the inverse of XᵀX + l2 · I."""
    train_matrix = build_matrix(train, item_count).astype(np.float32)
    gram = (train_matrix.T @ train_matrix).toarray(order="F")
    gram[np.diag_indices(item_count)] += l2
    weights = inv(gram, overwrite_a=True, check_finite=False, assume_a="pos")
    weights = np.ascontiguousarray(weights / -weights.diagonal())
    np.fill_diagonal(weights, 0)
    return lambda query: np.asarray(query.astype(np.float32) @ weights)


def fit_slim(train: UserInteractions, item_count: int, l2: float, **hyperparameters: Any) -> Scorer:
    # scikit-learn divides the loss by the number of users, so one alpha would not suit all data.
    model = SLIM(alpha=l2 / len(train), l1_ratio=0.001, nn_feature_selection=50, **hyperparameters)
    users = np.repeat(np.arange(len(train)), train.lengths).tolist()
    columns = train.values["item"].tolist(), train.values["time"].tolist(), [1.0] * len(users)
    model.add_interactions(zip(users, *columns, strict=True))
    model.bulk_fit(progress_bar=False)
    similarity = model.model.item_similarity.tocsr()
    similarity.resize((item_count, item_count))
    return _make_similarity_scorer(similarity)


def _make_similarity_scorer(similarity: Any) -> Scorer:
    similarity = similarity.astype(np.float32)
    return lambda query: np.asarray((query.astype(np.float32) @ similarity).toarray())


def _make_grid(**axes: tuple[Any, ...]) -> list[dict[str, Any]]:
    return [dict(zip(axes, values, strict=True)) for values in product(*axes.values())]


POPULARITY = Peer(
    "Recent popularity",
    fit_popularity,
    _make_grid(half_life_days=(0.25, 1, 4, 16, 64, 256, np.inf)),
    100,
)
COSINE = Peer("implicit cosine", fit_cosine, _make_grid(K=(20, 100, 500)), 20)
PEERS = (
    COSINE,
    # On binary data, K1 and B reduce to one hyperparameter, whose whole range B covers.
    Peer(
        "implicit BM25",
        fit_bm25,
        _make_grid(K=(20, 100, 500), K1=(100,), B=(0, 0.05, 0.2, 0.6)),
        20,
    ),
    Peer(
        "implicit ALS",
        fit_als,
        _make_grid(factors=(32, 128), regularization=(10, 100), alpha=(1, 10)),
        5,
    ),
    Peer("EASE", fit_ease, _make_grid(l2=(30, 300, 3000)), 5),
    Peer("rtrec SLIM", fit_slim, _make_grid(l2=(30, 1000), decay_in_days=(None, 30)), 5),
)
