"""The engine without Kafka against implicit and rtrec, on MovieLens-1M. Needs the `bench` extra.

    python -m benchmarks.engine --data DIR

Everything runs on one thread, with ids already interned and kernels already compiled.
"""

import argparse
import time
import warnings
from collections.abc import Callable
from functools import partial
from math import inf
from pathlib import Path
from statistics import median
from typing import Any

import numpy as np
from implicit.cpu.als import AlternatingLeastSquares
from implicit.nearest_neighbours import CosineRecommender
from rtrec.models import SLIM
from scipy.sparse import csr_matrix
from threadpoolctl import threadpool_limits

from benchmarks.measurement import print_table
from benchmarks.workloads import Workload, interleave_users, read_workload
from models.config import EngineConfig, UserStateConfig
from models.engine import Engine
from models.interactions.reservoir import extract_samples
from models.interactions.sampler import Sampler
from models.interactions.user_interactions import UserInteractions, make_interactions
from models.kernels.vocabulary import Vocabulary
from models.query import Query, ScratchBuffers
from replay.evaluation.event_log import EventLog
from replay.evaluation.splits import EventBatch
from replay.evaluation.user_store import InMemoryUserStore

BATCH_SIZE = 1000
RUN_COUNT = 3
IMPLICIT_MODELS: dict[str, Callable[[], Any]] = {
    "implicit cosine, K = 20 (its default)": partial(CosineRecommender, num_threads=1),
    "implicit cosine, K = 100": partial(CosineRecommender, 100, num_threads=1),
    "implicit ALS, its defaults": partial(AlternatingLeastSquares, num_threads=1, random_state=0),
}


def make_event_log(workload: Workload) -> EventLog:
    vocabulary = Vocabulary()
    users, user_indices = np.unique(workload.users, return_inverse=True)
    items = vocabulary.intern(list(map(str, workload.items.tolist())))
    interactions = make_interactions(items, workload.times, np.arange(len(workload)))
    return EventLog(list(map(str, users)), user_indices.astype(np.int32), interactions, vocabulary)


def measure_cpu_seconds(job: Callable[[], Any]) -> tuple[float, Any]:
    start_time = time.process_time()
    result = job()
    return time.process_time() - start_time, result


def measure_median_seconds(job: Callable[[], Any]) -> float:
    return median(measure_cpu_seconds(job)[0] for _ in range(RUN_COUNT))


def build_matrix(log: EventLog) -> Any:
    coordinates = np.ones(len(log), np.float32), (log.user_indices, log.interactions["item"])
    return csr_matrix(coordinates, (len(log.user_ids), len(log.vocabulary)))


class IncrementalPipeline:
    """A worker's steps per batch: update user state, samples and model, then rank the users."""

    def __init__(self, log: EventLog) -> None:
        self.log, self.engine = log, Engine(EngineConfig(), log.vocabulary)
        self.scratch = ScratchBuffers(log.vocabulary)
        sampler = Sampler(UserStateConfig(), log.vocabulary)
        self.user_store = InMemoryUserStore(sampler, len(log.user_ids))

    def process_batch(self, begin: int, end: int, exact: bool = False) -> None:
        interactions = self.user_store.apply_events(EventBatch.from_log_range(self.log, begin, end))
        self.engine.set_samples(extract_samples(interactions))
        self.engine.refresh(inf, exact)
        self.engine.prepare_and_rank(Query(interactions), self.scratch)


def measure_forebay_stream(log: EventLog) -> float:
    def process_stream() -> None:
        pipeline = IncrementalPipeline(log)
        for begin in range(0, len(log), BATCH_SIZE):
            pipeline.process_batch(begin, min(begin + BATCH_SIZE, len(log)))

    return len(log) / measure_median_seconds(process_stream)


def measure_midstream(
    log: EventLog, process_batch: Callable[[int, int], object], batch_count: int = RUN_COUNT
) -> float:
    """Return events per CPU-second over `batch_count` batches from the middle of `log`."""
    begins = range(len(log) // 2, len(log) - BATCH_SIZE, BATCH_SIZE)[:batch_count]
    seconds, _ = measure_cpu_seconds(
        lambda: [process_batch(begin, begin + BATCH_SIZE) for begin in begins]
    )
    return BATCH_SIZE * len(begins) / seconds


def measure_forebay_midstream(log: EventLog, exact: bool) -> float:
    pipeline = IncrementalPipeline(log)
    pipeline.process_batch(0, len(log) // 2, exact=True)
    return measure_midstream(log, partial(pipeline.process_batch, exact=exact), 100)


def measure_implicit_refit(log: EventLog) -> float:
    def process_batch(begin: int, end: int) -> None:
        train_matrix = build_matrix(log.truncate(end))
        active_users = np.unique(log.user_indices[begin:end])
        model = CosineRecommender(num_threads=1)
        model.fit(train_matrix, show_progress=False)
        model.recommend(active_users, train_matrix[active_users], N=10)

    return measure_midstream(log, process_batch)


def measure_rtrec_incremental(log: EventLog) -> float:
    """The first half is loaded and not fitted, which can only make its updates faster."""
    columns = log.user_indices, *(log.interactions[name] for name in ("item", "time", "weight"))
    events = list(zip(*(column.tolist() for column in columns), strict=True))
    model = SLIM(nn_feature_selection=50)
    model.add_interactions(events[: len(log) // 2])

    def process_batch(begin: int, end: int) -> None:
        model.fit(events[begin:end], progress_bar=False)
        model.recommend_batch(np.unique(log.user_indices[begin:end]).tolist(), top_k=10)

    return measure_midstream(log, process_batch)


def measure_updates(workload: Workload) -> None:
    log = make_event_log(workload)
    forebay_rate = measure_forebay_stream(log)
    rates = {
        "Forebay, whole stream": forebay_rate,
        "Forebay, midway": measure_forebay_midstream(log, exact=False),
        "Forebay, midway, settled after every batch": measure_forebay_midstream(log, exact=True),
        "Forebay, midway, users interleaved": measure_forebay_midstream(
            make_event_log(interleave_users(workload)), False
        ),
        "implicit cosine (K = 20) refitted, midway": measure_implicit_refit(log),
        "rtrec SLIM, incremental fit, midway": measure_rtrec_incremental(log),
    }
    print(f"### Model and lists updated every {BATCH_SIZE:,} events\n")
    print_table(
        ["Recommender", "Events a CPU-second", "Times the first row's cost"],
        [(name, f"{rate:,.0f}", f"{forebay_rate / rate:,.1f}") for name, rate in rates.items()],
    )


def build_engine(log: EventLog) -> tuple[Engine, UserInteractions]:
    sampler = Sampler(UserStateConfig(), log.vocabulary)
    engine = Engine(EngineConfig(), log.vocabulary)
    interactions = sampler.aggregate_by_item(sampler.merge(log.group_by_user()))
    engine.set_samples(extract_samples(interactions))
    engine.refresh_fully()
    return engine, interactions


def measure_implicit_build(log: EventLog, create_model: Callable[[], Any]) -> tuple[float, float]:
    model, train_matrix = create_model(), build_matrix(log)
    build_seconds = measure_median_seconds(
        lambda: create_model().fit(build_matrix(log), show_progress=False)
    )
    model.fit(train_matrix, show_progress=False)
    return build_seconds, measure_median_seconds(
        lambda: model.recommend(np.arange(len(log.user_ids)), train_matrix, N=10)
    )


def measure_builds(log: EventLog) -> None:
    engine, interactions = build_engine(log)
    rank = partial(engine.prepare_and_rank, Query(interactions), ScratchBuffers(log.vocabulary))
    forebay_costs = measure_median_seconds(partial(build_engine, log)), measure_median_seconds(rank)
    costs = {"Forebay": forebay_costs} | {
        name: measure_implicit_build(log, create_model)
        for name, create_model in IMPLICIT_MODELS.items()
    }
    print(f"### A full build from {len(log):,} events, then a list for every user\n")
    print_table(
        ["Recommender", "Build, CPU s", "Times ours", "Lists a CPU-second", "Times our cost"],
        [
            (
                name,
                f"{build_seconds:.2f}",
                f"{build_seconds / forebay_costs[0]:.1f}",
                f"{len(interactions) / rank_seconds:,.0f}",
                f"{rank_seconds / forebay_costs[1]:.1f}",
            )
            for name, (build_seconds, rank_seconds) in costs.items()
        ],
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True, metavar="DIR")
    parser.add_argument("--events", type=int, default=None, help="Use only the first so many.")
    args = parser.parse_args()
    workload = read_workload("MovieLens-1M", args.data / "ml-1m" / "ratings.dat.gz")
    workload = workload.slice_events(0, args.events or len(workload))
    measure_forebay_stream(make_event_log(workload.slice_events(0, 10 * BATCH_SIZE)))
    # The peers warn about conversions and convergence in their own fits.
    with threadpool_limits(1), warnings.catch_warnings(action="ignore"):
        measure_updates(workload)
        measure_builds(make_event_log(workload))
    print(
        f"Midway: the mean of 100 batches ({RUN_COUNT} for a peer). "
        f"Otherwise, medians of {RUN_COUNT}."
    )
    print("MovieLens-1M: GroupLens (Harper and Konstan 2015).")


if __name__ == "__main__":
    main()
