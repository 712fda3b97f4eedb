"""Runs a protocol's splits against a recommender, and scores every list."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from models.errors import ForebayError
from models.kernels.arrays import Float64Array, Int32Array
from replay.evaluation import metrics
from replay.evaluation.metrics import ACCURACY_METRICS, Estimate, estimate_mean
from replay.evaluation.splits import Recommender, TrainTestSplit

type Accuracy = dict[str, Float64Array]


@dataclass(frozen=True)
class Scores:
    """`user_indices` and `accuracy` have one element per list; diversity is a mean over runs."""

    user_indices: Int32Array
    accuracy: Accuracy
    aggregate_diversity: float
    gini_diversity: float

    @property
    def user_count(self) -> int:
        return len(np.unique(self.user_indices))

    def __getitem__(self, metric: str) -> Estimate:
        return estimate_mean(self.accuracy[metric], self.user_indices)

    def estimate_difference(self, other: Scores, metric: str) -> Estimate:
        """Return the paired difference, whose interval is much narrower than either score's."""
        return estimate_mean(self.accuracy[metric] - other.accuracy[metric], self.user_indices)

    def to_json(self) -> dict[str, Any]:
        estimates = {metric: self[metric] for metric in ACCURACY_METRICS}
        return {
            **{metric: estimate.mean for metric, estimate in estimates.items()},
            "aggregate_diversity": self.aggregate_diversity,
            "gini_diversity": self.gini_diversity,
            "intervals": {
                metric: [max(mean - margin, 0.0), min(mean + margin, 1.0)]
                for metric, (mean, margin) in estimates.items()
            },
        }


def score_run(
    splits: Iterable[TrainTestSplit], recommender: Recommender, list_size: int, item_count: int
) -> dict[str, Scores]:
    """Return the scores of each variant of `recommender`; none if `splits` have no test cases."""
    user_indices, list_batches, accuracies = [], defaultdict(list), defaultdict(list)
    for train, test_cases, ground_truth in splits:
        recommender.learn(train)
        if len(test_cases.user_indices):
            user_indices.append(test_cases.user_indices)
            for name, lists in recommender.recommend(test_cases, list_size).items():
                list_batches[name].append(lists)
                accuracies[name].append(metrics.compute_accuracy(lists, ground_truth))
    return {
        name: Scores(
            np.concatenate(user_indices),
            _concatenate_accuracy(accuracies[name]),
            metrics.compute_aggregate_diversity(np.concatenate(batches)),
            metrics.compute_gini_diversity(np.concatenate(batches), item_count),
        )
        for name, batches in list_batches.items()
    }


def pool_scores(runs: Iterable[dict[str, Scores]]) -> dict[str, Scores]:
    if not (scored_runs := [run for run in runs if run]):
        raise ForebayError(
            "nothing to test on: too few users have events on two or more distinct items. "
            "Check the user and item columns, or use a longer log"
        )
    return {name: _merge_scores([run[name] for run in scored_runs]) for name in scored_runs[0]}


def _merge_scores(runs: Sequence[Scores]) -> Scores:
    return Scores(
        np.concatenate([run.user_indices for run in runs]),
        _concatenate_accuracy([run.accuracy for run in runs]),
        float(np.mean([run.aggregate_diversity for run in runs])),
        float(np.mean([run.gini_diversity for run in runs])),
    )


def _concatenate_accuracy(parts: Sequence[Accuracy]) -> Accuracy:
    return {metric: np.concatenate([part[metric] for part in parts]) for metric in ACCURACY_METRICS}
