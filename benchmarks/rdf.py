"""The search for a user's 20 nearest neighbors, from 10,000 to 1,000,000 generated users.

python -m benchmarks.rdf --data DIR
"""

import argparse
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

from benchmarks.rdf_peers import Hnsw, SparseScan
from benchmarks.rdf_users import generate_users
from models.catalog.catalog import Catalog
from models.config import RdfConfig, TprConfig
from models.interactions.sample_store import SampleStore
from models.interactions.user_interactions import UserInteractions
from models.kernels.vocabulary import Vocabulary
from models.taxonomy.profiles import Profiles
from models.taxonomy.tpr import Tpr
from replay.config import ReaderConfig
from replay.datasets.reader import open_dataset

NEIGHBOR_COUNT = 20
QUERY_COUNT = 200
BATCH_SIZE = 500
SINGLE_UPDATE_COUNT = 2000
TARGET_RECALL = 0.95
EF_VALUES = (20, 30, 45, 70, 100, 150, 220, 330, 500, 750, 1100, 1600, 2400)
SEARCH_LABELS = {"topics": "**RDF, default**", "published": "RDF as published", "scan": "`scan`"}


class SearchResult(NamedTuple):
    search: str
    query_seconds: float
    recall: float
    nbytes: int
    update_seconds: float | None = None
    single_update_seconds: float | None = None
    examined_share: float | None = None


class SearchEvaluator:
    """Times searches, and computes recall: the share of results within the true 20th distance."""

    def __init__(self, stored: csr_array, queries: csr_array) -> None:
        self._stored = stored
        self._queries = queries.toarray()
        self._squared_norms = stored.multiply(stored).sum(axis=1)
        columns = stored.tocsc()
        self._thresholds = [
            np.partition(
                self._squared_norms - 2 * (columns[:, query.indices] @ query.data),
                NEIGHBOR_COUNT - 1,
            )[NEIGHBOR_COUNT - 1]
            for query in (queries[[row]] for row in range(queries.shape[0]))
        ]

    def measure_search(
        self, search: Callable[[Any], NDArray[Any]], inputs: Sequence[Any]
    ) -> tuple[float, float]:
        search(inputs[-1])
        start_time = time.process_time()
        results = [search(search_input) for search_input in inputs]
        seconds = time.process_time() - start_time
        match_count = 0
        for query, threshold, neighbors in zip(
            self._queries, self._thresholds, results, strict=True
        ):
            rows = neighbors[neighbors >= 0]
            match_count += np.sum(
                self._squared_norms[rows] - 2 * (self._stored[rows] @ query) <= threshold + 1e-7
            )
        return seconds / len(inputs), match_count / NEIGHBOR_COUNT / len(inputs)


def measure_update_seconds(tpr: Tpr, user_count: int, batch_size: int, update_count: int) -> float:
    """Return the CPU seconds per changed user: profile rebuild, indexing and later merges."""
    rng = np.random.default_rng(1)
    batches = [
        rng.choice(user_count, batch_size, replace=False).astype(np.int32)
        for _ in range(update_count // batch_size)
    ]
    start_time = time.process_time()
    for user_indices in batches:
        tpr.mark_users_dirty(user_indices)
        tpr.refresh(np.inf)
    return (time.process_time() - start_time) / (len(batches) * batch_size)


def measure_rdf(
    tpr: Tpr, user_count: int, query_users: UserInteractions, evaluator: SearchEvaluator
) -> SearchResult:
    tpr.refresh(np.inf, exact=True)
    # Changing every user once, on average, includes the cost of compaction, and leaves the index
    # in the state that it has in a running worker.
    update_seconds = measure_update_seconds(tpr, user_count, BATCH_SIZE, user_count)
    single_update_seconds = measure_update_seconds(tpr, user_count, 1, SINGLE_UPDATE_COUNT)
    absent_user = np.array([-1], np.int32)
    category_count = tpr.build_profile_matrix(query_users).shape[1]
    examined_counts = []

    def search(profile: Profiles) -> NDArray[np.int32]:
        neighbors = tpr.index.find_nearest(profile, absent_user, NEIGHBOR_COUNT, category_count)
        examined_counts.append(neighbors.examined_counts[0])
        return neighbors.user_indices[0]

    seconds, recall = evaluator.measure_search(
        search, [tpr.build_profiles(query_users.take([index])) for index in range(QUERY_COUNT)]
    )
    examined_share = np.mean(examined_counts) / user_count
    name = SEARCH_LABELS[tpr.config.rdf.user_search]
    nbytes, update_costs = tpr.get_stats().nbytes, (update_seconds, single_update_seconds)
    return SearchResult(name, seconds, recall, nbytes, *update_costs, examined_share)


def measure_dataset(
    directory: Path, args: argparse.Namespace
) -> Iterator[tuple[int, list[SearchResult]]]:
    events_path, catalog_path = directory / "interactions.csv.gz", directory / "items.csv"
    with open_dataset(events_path, ReaderConfig(), catalog_path) as dataset:
        columns, items = dataset.load_columns(), dataset.catalog
    sizes, vocabulary = sorted(set(args.sizes)), Vocabulary()
    item_indices = vocabulary.intern(columns.item_ids)
    catalog, samples = Catalog(vocabulary), SampleStore(vocabulary)
    catalog.update(items)
    generated_users = generate_users(
        columns.user_indices, item_indices[columns.item_indices], sizes[-1] + QUERY_COUNT, seed=0
    )
    query_users = generated_users.take(np.arange(sizes[-1], len(generated_users)))
    hnsw_limit = int(args.hnsw_gb * 1e9 / 4 / len(catalog.tree.paths))
    graph = Hnsw(len(catalog.tree.paths), min(sizes[-1], hnsw_limit), args.hnsw_m, args.hnsw_ef)
    for size in sizes:
        print(f"{directory.name}: {size:,} users", file=sys.stderr)
        samples.set_samples(generated_users.take(np.arange(len(samples), size)))
        tprs = [Tpr(TprConfig(rdf=RdfConfig(name)), catalog, samples) for name in SEARCH_LABELS]
        stored, queries = tprs[0].build_profile_matrix(), tprs[0].build_profile_matrix(query_users)
        evaluator = SearchEvaluator(stored, queries)
        results = [measure_rdf(tpr, size, query_users, evaluator) for tpr in tprs]
        vectors = list(queries.toarray().astype(np.float32))
        indices = stored.indices.astype(np.int32), stored.indptr.astype(np.int32)
        compact = csr_array((stored.data.astype(np.float32), *indices), stored.shape)
        for name, by_column in (("SciPy scan by row", False), ("SciPy scan by column", True)):
            scan = SparseScan(compact, by_column)
            measurement = evaluator.measure_search(
                partial(scan.find_nearest, neighbor_count=NEIGHBOR_COUNT), vectors
            )
            results.append(SearchResult(name, *measurement, scan.nbytes))
        if size <= hnsw_limit:
            insert_seconds = graph.add_missing_rows(compact)
            for ef in EF_VALUES:
                graph.set_ef(ef)
                seconds, recall = evaluator.measure_search(
                    partial(graph.find_nearest, neighbor_count=NEIGHBOR_COUNT), vectors
                )
                if recall >= TARGET_RECALL:
                    break
            name = f"HNSW, ef {ef}"
            results.append(
                SearchResult(name, seconds, recall, graph.nbytes, insert_seconds, insert_seconds)
            )
        yield size, results


def format_cells(result: SearchResult, scan_seconds: list[float]) -> list[str]:
    def format_microseconds(seconds: float | None, digits: int = 0) -> str:
        return "" if seconds is None else f"{seconds * 1e6:,.{digits}f}"

    return [
        result.search,
        format_microseconds(result.query_seconds),
        *(f"{seconds / result.query_seconds:.1f}×" for seconds in scan_seconds),
        f"{result.recall:.1%}",
        "" if result.examined_share is None else f"{result.examined_share:.2%}",
        format_microseconds(result.update_seconds, 1),
        format_microseconds(result.single_update_seconds),
        f"{result.nbytes / 1e6:,.0f}",
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--data", type=Path, required=True, help="directory that contains the datasets"
    )
    parser.add_argument("--datasets", nargs="+", default=["amazon-beauty", "amazon-sports"])
    parser.add_argument("--sizes", nargs="+", type=int, default=[10_000, 50_000, 200_000, 10**6])
    parser.add_argument(
        "--hnsw-gb", type=float, default=1.0, help="leave HNSW out where its vectors need more"
    )
    parser.add_argument("--hnsw-m", type=int, default=32)
    parser.add_argument("--hnsw-ef", type=int, default=100, help="ef_construction")
    args = parser.parse_args()
    for name in args.datasets:
        print(f"\n### Users generated from {name} (McAuley et al. 2015; Zhou et al. 2020)\n")
        print(
            "| Users | Search | Query, µs | Over the row scan | Over the column scan "
            f"| True neighbours | Examined | Update in batches of {BATCH_SIZE}, µs "
            "| Update alone, µs | MB |"
        )
        print("|--:|---|" + "--:|" * 8)
        for size, results in measure_dataset(args.data / name, args):
            scan_seconds = [
                result.query_seconds for result in results if result.search.startswith("SciPy")
            ]
            for result in results:
                cells = [f"{size:,}", *format_cells(result, scan_seconds)]
                print("|", " | ".join(cells), "|", flush=True)
    print(
        f"\nCPU time on one thread; {QUERY_COUNT} queries, one at a time, by users outside the "
        f"index. HNSW is hnswlib with M = {args.hnsw_m}, ef_construction = {args.hnsw_ef}, and "
        f"the first ef that finds {TARGET_RECALL:.0%}; it is left out where its dense vectors "
        f"would take over {args.hnsw_gb:g} GB. Its update is one insertion of a ready-made vector. "
        "The row scan multiplies every profile (CSR); the column scan reads only the query's "
        "topics (CSC). Neither can be updated in place."
    )


if __name__ == "__main__":
    main()
