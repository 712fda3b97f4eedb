"""Weng et al. 2008: precision and recall by profile size (figure 4), and time (figure 5)."""

import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from timeit import repeat

import numpy as np

from models.config import EngineConfig
from models.errors import ForebayError
from models.kernels.arrays import Float64Array, Int64Array, StructuredArray
from models.query import TPR, Query
from replay.evaluation.config import EvaluationConfig
from replay.evaluation.event_log import EventLog
from replay.evaluation.metrics import Estimate, compute_accuracy, estimate_mean
from replay.evaluation.offline import OfflinePipeline
from replay.evaluation.papers.searches import RANDOM, RTREE, SCAN, SEARCHES, train_tpr
from replay.evaluation.plots import Panel, save_figure
from replay.evaluation.protocols import split_folds
from replay.evaluation.splits import EventBatch, TrainTestSplit
from replay.evaluation.tables import format_table

PROFILE_SIZES = (1, 10, 15, 20, 30, 40)
USER_COUNTS = (1000, 2000, 4000, 6000, 8000, 10_000, 12_000, 14_000)
_LIST_SIZE = 20
_PROBE_COUNT = 200
"""The number of queries whose neighbor search is timed or inspected."""
_MAX_RTREE_VALUES = 20_000_000
"""The R-tree stores a dense users × categories matrix, and a search reads most of it."""
_RESULT_DTYPE = np.dtype([("user", "i4"), ("size", "i8"), ("precision", "f8"), ("recall", "f8")])


@dataclass(frozen=True)
class RdfExperiment:
    log: EventLog
    config: EvaluationConfig
    engine_config: EngineConfig
    rtree_list_count: int
    log_message: Callable[[str], None]

    def run(self, output_directory: Path) -> Iterator[str]:
        """Save the figures in `output_directory`, and yield the sections of the report."""
        log = self.log
        categorized_ids = [item_id for item_id, item in log.catalog.items() if item.categories]
        if not np.isin(log.interactions["item"], log.vocabulary.get_indices(categorized_ids)).any():
            raise ForebayError(
                "the RDF experiment needs item categories: give --catalog FILE, with the same "
                "item ids as the events"
            )
        if not (folds := [fold for fold in split_folds(log, self.config) if fold.ground_truth]):
            raise ForebayError("nothing to test on: no user has two or more distinct items")
        yield from self._measure_accuracy(folds, output_directory / "rdf-quality.png")
        yield self._measure_time(folds[0], output_directory / "rdf-time.png")

    def _select_searches(self, user_count: int) -> list[str]:
        paths = {path for item in self.log.catalog.values() for path in item.categories}
        categories = {path[: depth + 1] for path in paths for depth in range(len(path))}
        if self.rtree_list_count and user_count * len(categories) <= _MAX_RTREE_VALUES:
            return list(SEARCHES)
        sizes = f"{user_count:,} users, {len(categories):,} topics"
        self.log_message(f"the R-tree is left out ({sizes})")
        return [search for search in SEARCHES if search != RTREE]

    def _measure_accuracy(self, folds: list[TrainTestSplit], plot_path: Path) -> Iterator[str]:
        fold_results, probes = defaultdict(list), defaultdict(list)
        searches = self._select_searches(len(self.log.user_ids))
        for fold_number, fold in enumerate(folds, 1):
            self.log_message(f"fold {fold_number} of {len(folds)}")
            order = np.random.default_rng(fold_number).permutation(len(fold.ground_truth))
            for search in searches:
                pipeline = train_tpr(search, self.log, fold.train, self.engine_config)
                limit = self.rtree_list_count if search == RTREE else len(order)
                fold_results[search].append(_score_fold(pipeline, fold, order, limit))
                engine, cases = pipeline.engine, fold.test_cases.take(order[:limit][:_PROBE_COUNT])
                _, distances, examined = engine.tpr.find_neighbors(pipeline.get_interactions(cases))
                if search == SCAN:
                    exact_distances = distances
                search_recall = _compute_search_recall(distances, exact_distances[: len(distances)])
                probes[search].append((examined.mean() / engine.user_count, search_recall))

        results = {search: np.concatenate(parts) for search, parts in fold_results.items()}
        sizes = [size for size in PROFILE_SIZES if (results[SCAN]["size"] == size).sum() > 1]
        lines = {
            metric: {name: _estimate_by_size(results[name], sizes, metric) for name in searches}
            for metric in ("Precision", "Recall")
        }
        x_label = "Least number of items in the user's profile"
        panels = [Panel(x_label, f"{name}@{_LIST_SIZE}", sizes, lines[name]) for name in lines]
        save_figure(plot_path, "TPR by the way that it finds neighbours (95% intervals)", panels)

        header = ["Search", "Lists", "Precision", "Recall", "Precision against the scan's"]
        header += ["Users examined", "True neighbours found"]
        rows, scan_precision = [], lines["Precision"][SCAN][0].mean
        for search in searches:
            examined_share, search_recall = np.mean(probes[search], axis=0)
            list_count = f"{(results[search]['size'] == 1).sum():,}"
            precision, recall = (by_search[search][0] for by_search in lines.values())
            ratio = f"{precision.mean / scan_precision:.1%}" if scan_precision else ""
            share = "" if search in (RTREE, RANDOM) else f"{examined_share:.1%}"
            rows.append(
                [search, list_count, precision, recall, ratio, share, f"{search_recall:.1%}"]
            )
        yield f"## All users\n\n{format_table(header, rows)}"
        for metric, by_search in lines.items():
            size_rows = zip(sizes, *by_search.values(), strict=True)
            table = format_table(["Items, at least", *by_search], size_rows)
            yield f"## {metric} by profile size (figure 4)\n\n{table}"

    def _measure_time(self, fold: TrainTestSplit, plot_path: Path) -> str:
        order = np.random.default_rng(0).permutation(len(fold.ground_truth))
        user_counts = sorted({min(count, len(order)) for count in USER_COUNTS})
        searches = [search for search in self._select_searches(user_counts[-1]) if search != RANDOM]
        lines: dict[str, list[Estimate]] = {search: [] for search in searches}
        for user_count in user_counts:
            self.log_message(f"timing {user_count:,} users")
            train = fold.train.take(fold.test_cases.user_indices[order[:user_count]])
            for search in searches:
                pipeline = train_tpr(search, self.log, train, self.engine_config)
                limit = self.rtree_list_count if search == RTREE else user_count
                cases = fold.test_cases.take(order[: min(user_count, limit, _PROBE_COUNT)])
                lines[search].append(Estimate(_measure_list_milliseconds(pipeline, cases), 0))
        panel = Panel("Users", "CPU time for one list, ms", user_counts, lines, log_y=True)
        save_figure(plot_path, "TPR: CPU time by the way that it finds neighbours", [panel])
        rows = [
            [f"{user_count:,}", *(f"{line[index].mean:.3f}" for line in lines.values())]
            for index, user_count in enumerate(user_counts)
        ]
        table = format_table(["Users", *lines], rows)
        return f"## CPU milliseconds for one list (figure 5)\n\n{table}"


def _score_fold(
    pipeline: OfflinePipeline, fold: TrainTestSplit, order: Int64Array, limit: int
) -> StructuredArray:
    """For each of `PROFILE_SIZES`, score the first `limit` users with at least that many items."""
    train, test_cases, ground_truth = fold
    sizes = (train.events.lengths[test_cases.user_indices] + ground_truth.lengths)[order]
    groups = [order[sizes >= size][:limit] for size in PROFILE_SIZES]
    rows = np.concatenate(groups)
    unique_rows, inverse = np.unique(rows, return_inverse=True)
    query = Query(pipeline.get_interactions(test_cases.take(unique_rows)), list_size=_LIST_SIZE)
    lists = pipeline.engine.rank(query, pipeline.scratch)
    # The paper has no popularity fallback, and its equation 6 divides by the list's length.
    items = np.where(lists.sources == TPR, lists.items, -1)
    scores = compute_accuracy(items, ground_truth.take(unique_rows))
    precision = scores["precision"] * _LIST_SIZE / (items >= 0).sum(axis=1).clip(1)
    results = np.empty(len(rows), _RESULT_DTYPE)
    results["user"] = test_cases.user_indices[rows]
    results["size"] = np.repeat(PROFILE_SIZES, [len(group) for group in groups])
    results["precision"], results["recall"] = precision[inverse], scores["recall"][inverse]
    return results


def _estimate_by_size(results: StructuredArray, sizes: list[int], metric: str) -> list[Estimate]:
    groups = (results[results["size"] == size] for size in sizes)
    return [estimate_mean(group[metric.lower()], group["user"]) for group in groups]


def _compute_search_recall(distances: Float64Array, exact_distances: Float64Array) -> float:
    """Ties are common, so any user as near as the farthest exact neighbor counts as found."""
    is_present = np.isfinite(exact_distances)
    radii = np.where(is_present, exact_distances, 0).max(axis=1, keepdims=True)
    return float((distances <= radii + 1e-6).sum() / max(is_present.sum(), 1))


def _measure_list_milliseconds(pipeline: OfflinePipeline, test_cases: EventBatch) -> float:
    """Use the fastest of three batches, to exclude compilation and cold caches."""
    query = Query(pipeline.get_interactions(test_cases), list_size=_LIST_SIZE)
    engine, scratch = pipeline.engine, pipeline.scratch
    durations = repeat(
        lambda: engine.rank(query, scratch), timer=time.process_time, repeat=3, number=1
    )
    return min(durations) / len(query.interactions) * 1000
