"""List quality against tuned peers, on the same splits. Needs the `bench` extra.

    python -m benchmarks.quality --data DIR [PART ...]

The parts are `peers`, `holdout`, `engines` and `timing`; only `timing` needs an idle machine.
DIR holds the directories named in DATASETS. Peers take about 20 CPU-minutes, once: see --cache.
"""

import argparse
import time
import warnings
from collections.abc import Callable
from functools import cache, partial
from pathlib import Path
from statistics import median

import numpy as np
from implicit.nearest_neighbours import CosineRecommender
from implicit.utils import ParameterWarning
from msgspec.structs import replace
from threadpoolctl import threadpool_limits

from benchmarks.peer_models import COSINE, PEERS, POPULARITY, build_matrix
from benchmarks.peer_tuning import Tuner, make_validation_config
from models.config import ENGINES, EngineConfig, EngineName, IbcfConfig, UserStateConfig
from replay.config import ReaderConfig
from replay.evaluation.config import EvaluationConfig
from replay.evaluation.evaluate import run_evaluation
from replay.evaluation.event_log import EventLog, read_event_log
from replay.evaluation.protocols import split_next_item
from replay.evaluation.scores import Scores
from replay.evaluation.tables import format_table

# The peers can't use categories, so on their datasets Forebay gets none either.
DATASETS = {
    "MovieLens-1M": ("ml-1m/ratings.dat.gz", None),
    "MovieTweetings": ("movietweetings/ratings.dat", None),
    "Online Retail": ("online-retail/online_retail.csv.gz", None),
    "Amazon Beauty": ("amazon-beauty/interactions.csv.gz", "amazon-beauty/items.csv"),
    "Amazon Sports": ("amazon-sports/interactions.csv.gz", "amazon-sports/items.csv"),
}
PEER_DATASETS = list(DATASETS)[:3]
LogLoader = Callable[[str], EventLog]


def score_forebay(
    log: EventLog, config: EvaluationConfig, engine: EngineConfig | None = None
) -> Scores:
    return run_evaluation(log, config, UserStateConfig(), engine or EngineConfig()).scores


def compare_peers(load_log: LogLoader, cache_directory: Path) -> None:
    for config in (EvaluationConfig("next-item"), EvaluationConfig("stream")):
        for name in PEER_DATASETS:
            log, is_streaming = load_log(name), config.protocol == "stream"
            tuner, default_scores = Tuner(log, config, cache_directory), score_forebay(log, config)
            rows = [("Forebay", "defaults", config.stream_steps, default_scores)]
            if is_streaming:
                fit_count = min(peer.stream_fit_count for peer in PEERS)
                infrequent_scores = score_forebay(log, replace(config, stream_steps=fit_count))
                rows.append(("Forebay, seldom updated", "defaults", fit_count, infrequent_scores))
            for peer in (POPULARITY, *PEERS):
                hyperparameters, scores = tuner.get_result(peer)
                description = _format_hyperparameters(hyperparameters)
                rows.append((peer.name, description, peer.stream_fit_count, scores))
            cells: list[list[object]] = [
                [
                    f"{label} ({fit_count} fits)" if is_streaming else label,
                    *_format_comparison(default_scores, scores, "hit_rate"),
                    *_format_comparison(default_scores, scores, "ndcg"),
                    hyperparameters,
                ]
                for label, hyperparameters, fit_count, scores in rows
            ]
            difference = "Forebay's lead"
            header = ["Recommender", "Hit rate", difference, "NDCG", difference, "Settings"]
            title = f"{name}, {config.protocol}: {len(default_scores.user_indices):,} lists"
            _print_section(title, header, cells)


def compare_holdout(load_log: LogLoader, cache_directory: Path) -> None:
    """Score `cosine` with its defaults, and with the neighbor count tuned on implicit's grid."""
    config, rows = EvaluationConfig("holdout"), []
    for name in PEER_DATASETS:
        log = load_log(name)
        hyperparameters, peer_scores = Tuner(log, config, cache_directory).get_result(COSINE)
        sizes = [IbcfConfig(cosine_neighbours=point["K"]) for point in COSINE.grid]
        grid = [EngineConfig("cosine", ibcf=size) for size in sizes]
        trials = [
            score_forebay(log, make_validation_config(config), engine)["ndcg"].mean
            for engine in grid
        ]
        engine_configs = {"default": EngineConfig("cosine"), "tuned": grid[int(np.argmax(trials))]}
        rows.append([name, "implicit, tuned", hyperparameters["K"], peer_scores["ndcg"], ""])
        for label, engine in engine_configs.items():
            scores = score_forebay(log, config, engine)
            difference = scores.estimate_difference(peer_scores, "ndcg")
            neighbor_count = engine.ibcf.cosine_neighbours
            rows.append(["", f"Forebay, {label}", neighbor_count, scores["ndcg"], difference])
    _print_section("holdout", ["Data", "Cosine", "Neighbours", "NDCG", "Forebay's lead"], rows)


def compare_engines(load_log: LogLoader, cache_directory: Path) -> None:
    def format_hit_rate(log: EventLog, engine: EngineName) -> str:
        if engine == "tpr" and not any(item.categories for item in log.catalog.values()):
            return ""
        return str(score_forebay(log, EvaluationConfig(), EngineConfig(engine))["hit_rate"])

    rows = [
        [name, *(format_hit_rate(load_log(name), engine) for engine in ENGINES)]
        for name in DATASETS
    ]
    _print_section(
        "next-item: hit rate by engine", ["Data", *(f"`{engine}`" for engine in ENGINES)], rows
    )


def compare_timing(load_log: LogLoader, cache_directory: Path) -> None:
    """Time all of `evaluate` after file reading; implicit's matrix is built beforehand."""
    log = load_log("MovieLens-1M")
    train = build_matrix(split_next_item(log).train.events, len(log.vocabulary))

    def run_implicit(neighbor_count: int) -> None:
        model = CosineRecommender(K=neighbor_count)
        model.fit(train, show_progress=False)
        model.recommend(np.arange(train.shape[0]), train, N=10)

    def run_forebay() -> str:
        return str(run_evaluation(log, EvaluationConfig(), UserStateConfig(), EngineConfig()))

    jobs: dict[str, Callable[[], object]] = {
        "`evaluate`: split, sample, fit, two sets of lists, metrics": run_forebay,
        "implicit cosine, K = 20 (its default): fit and recommend": partial(run_implicit, 20),
        "implicit cosine, K = 100: fit and recommend": partial(run_implicit, 100),
    }
    rows = [[label, *_measure_seconds(job)] for label, job in jobs.items()]
    _print_section("MovieLens-1M, next-item: median of 5 runs", ["Job", "CPU s", "Wall s"], rows)


def _measure_seconds(job: Callable[[], object]) -> list[str]:
    job()
    runs = []
    for _ in range(5):
        cpu, wall = time.process_time(), time.perf_counter()
        job()
        runs.append((time.process_time() - cpu, time.perf_counter() - wall))
    return [f"{median(column):.2f}" for column in zip(*runs, strict=True)]


def _format_comparison(default_scores: Scores, scores: Scores, metric: str) -> list[object]:
    if scores is default_scores:
        return [scores[metric], ""]
    return [f"{scores[metric].mean:.4f}", default_scores.estimate_difference(scores, metric)]


def _format_hyperparameters(hyperparameters: dict[str, object]) -> str:
    return ", ".join(f"{name}={value}" for name, value in hyperparameters.items())


def _print_section(title: str, header: list[str], rows: list[list[object]]) -> None:
    print(f"### {title}\n\n{format_table(header, rows)}\n", flush=True)


def main() -> None:
    parts = {
        "peers": compare_peers,
        "holdout": compare_holdout,
        "engines": compare_engines,
        "timing": compare_timing,
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="PART", help="Default: all but timing.")
    parser.add_argument("--data", type=Path, required=True, metavar="DIR")
    parser.add_argument(
        "--cache",
        type=Path,
        default=Path(".cache/quality"),
        help="Where peers' results are kept.",
    )
    args = parser.parse_args()
    if unknown := set(args.parts) - set(parts):
        parser.error(f"no part {unknown.pop()}; choose from {', '.join(parts)}")

    @cache
    def load_log(name: str) -> EventLog:
        events, catalog = DATASETS[name]
        return read_event_log(
            args.data / events, ReaderConfig(), catalog and args.data / catalog, {}
        )

    # implicit warns about a conversion in its own fit.
    warnings.simplefilter("ignore", ParameterWarning)
    with threadpool_limits(1, "blas"):
        for part in args.parts or ("peers", "holdout", "engines"):
            parts[part](load_log, args.cache)


if __name__ == "__main__":
    main()
