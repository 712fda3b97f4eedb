"""Tunes a baseline on the validation split, scores it on the test split, and caches the result."""

import hashlib
import pickle
import sys
import time
from dataclasses import fields
from functools import partial
from importlib.metadata import version
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from benchmarks.peer_models import POPULARITY, Peer
from benchmarks.peer_recommender import PeerRecommender
from replay.evaluation.config import EvaluationConfig
from replay.evaluation.event_log import EventLog
from replay.evaluation.protocols import generate_runs
from replay.evaluation.scores import Scores, pool_scores, score_run

DECAYS = (1.0, 0.9, 0.7, 0.5, 0.25)
"""The baselines ignore event order; decaying older items at scoring time partly compensates."""

TuningResult = tuple[dict[str, Any], Scores]


def make_validation_config(config: EvaluationConfig) -> EvaluationConfig:
    if config.protocol == "holdout":
        # Folds have no validation split, so use another seed. It overlaps the test split.
        return replace(config, folds=1, split_seed=config.split_seed + 1)
    return replace(config, validation=True, stream_cases=5000)


class Tuner:
    def __init__(self, log: EventLog, config: EvaluationConfig, cache_directory: Path) -> None:
        self._log, self._config, self._cache_directory = log, config, cache_directory

    def get_result(self, peer: Peer) -> TuningResult:
        """Return the hyperparameters with the best validation NDCG, and their test scores."""
        library_versions = version("implicit"), version("rtrec")
        peer_inputs = peer.name, peer.grid, peer.stream_fit_count
        pickled_fields = [field.name for field in fields(Scores)]
        inputs = self._config, *peer_inputs, DECAYS, library_versions, pickled_fields
        key = hashlib.sha256(repr(inputs).encode() + self._log.interactions.tobytes()).hexdigest()
        path = self._cache_directory / f"{key[:20]}.pickle"
        if not path.exists():
            self._cache_directory.mkdir(parents=True, exist_ok=True)
            path.write_bytes(pickle.dumps(self._tune_peer(peer)))
        result: TuningResult = pickle.loads(path.read_bytes())
        return result

    def _tune_peer(self, peer: Peer) -> TuningResult:
        config, validation = self._config, make_validation_config(self._config)
        decays = (1.0,) if peer is POPULARITY or config.protocol == "holdout" else DECAYS
        fit_count = peer.stream_fit_count if peer is POPULARITY else 1
        trials = [
            (scores["ndcg"].mean, params, float(decay))
            for params in peer.grid
            for decay, scores in self._score_peer(
                peer, params, validation, decays, fit_count
            ).items()
        ]
        _, params, decay = max(trials, key=lambda trial: trial[0])
        [scores] = self._score_peer(peer, params, config, (decay,), peer.stream_fit_count).values()
        return params | ({"fade": decay} if len(decays) > 1 else {}), scores

    def _score_peer(
        self,
        peer: Peer,
        params: dict[str, Any],
        config: EvaluationConfig,
        decays: tuple[float, ...],
        fit_count: int,
    ) -> dict[str, Scores]:
        log, start = self._log, time.process_time()
        backfill = params if peer is POPULARITY else self.get_result(POPULARITY)[0]
        fit, refit_interval = partial(peer.fit, **params), config.stream_steps // fit_count
        create_recommender = partial(
            PeerRecommender, log, fit, decays, backfill["half_life_days"], refit_interval
        )
        item_count = len(log.vocabulary)
        scores = pool_scores(
            score_run(splits, create_recommender(), 10, item_count)
            for splits in generate_runs(log, config)
        )
        ndcg_text = " ".join(f"{decay_scores['ndcg'].mean:.4f}" for decay_scores in scores.values())
        split, seconds = "test" if config == self._config else "tune", time.process_time() - start
        message = f"{split} {peer.name} {params}: NDCG {ndcg_text} ({seconds:.0f} s)"
        print(message, file=sys.stderr)
        return scores
