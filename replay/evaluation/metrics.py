"""Accuracy of each list, and diversity of a set of lists (Aytekin 2018; Weng et al. 2008)."""

from typing import NamedTuple

import numpy as np
from scipy.special import stdtrit

from models.interactions.user_interactions import UserInteractions
from models.kernels.arrays import Float64Array, Int32Array

METRIC_LABELS = {
    "hit_rate": "Hit rate",
    "ndcg": "NDCG",
    "map": "MAP",
    "precision": "Precision",
    "recall": "Recall",
}
ACCURACY_METRICS = tuple(METRIC_LABELS)


class Estimate(NamedTuple):
    """A mean and the half-width of its 95% confidence interval."""

    mean: float
    margin: float

    def __str__(self) -> str:
        return f"{self.mean:.4f} ± {self.margin:.4f}"


def compute_accuracy(lists: Int32Array, ground_truth: UserInteractions) -> dict[str, Float64Array]:
    """Return each metric for each list. Average precision divides by all relevant items."""
    list_count, list_size = lists.shape
    row_keys, relevant_counts = np.arange(list_count, dtype=np.int64) << 32, ground_truth.lengths
    relevant_keys = np.repeat(row_keys, relevant_counts) + ground_truth.values["item"]
    hits = np.isin(row_keys[:, None] + lists, relevant_keys)
    hit_counts, ranks = hits.sum(axis=1), np.arange(1, list_size + 1)
    discounts = 1 / np.log2(ranks + 1)
    return {
        "hit_rate": (hit_counts > 0).astype(np.float64),
        "ndcg": hits @ discounts / discounts.cumsum()[np.minimum(relevant_counts, list_size) - 1],
        "map": (hits * hits.cumsum(axis=1) / ranks).sum(axis=1) / relevant_counts,
        "precision": hit_counts / list_size,
        "recall": hit_counts / relevant_counts,
    }


def compute_aggregate_diversity(lists: Int32Array) -> int:
    """Return the number of distinct items in `lists`."""
    return int(np.count_nonzero(np.bincount(lists[lists >= 0])))


def compute_gini_diversity(lists: Int32Array, item_count: int) -> float:
    """Aytekin's equation 3: 1 if all items are recommended equally often, near 0 if only one is."""
    counts = np.sort(np.bincount(lists[lists >= 0], minlength=item_count))
    weights = 2 * (np.arange(item_count, 0, -1) / (item_count + 1))
    return float(weights @ counts / np.maximum(counts.sum(), 1))


def estimate_mean(values: Float64Array, user_indices: Int32Array) -> Estimate:
    """One user's `values` are correlated, so the standard error is clustered by user."""
    mean = float(values.mean())
    user_count = int(np.count_nonzero(np.bincount(user_indices)))
    if user_count < 2:
        return Estimate(mean, 1.0)
    residuals = np.bincount(user_indices, values - mean)
    standard_error = np.sqrt(residuals @ residuals * user_count / (user_count - 1)) / len(values)
    return Estimate(mean, float(stdtrit(user_count - 1, 0.975) * standard_error))
