"""Aytekin 2018: one reservoir for the stream (SIMR) against one for each user (STR)."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from msgspec.structs import replace

from models.config import EngineConfig, UserStateConfig
from models.engine import Engine
from models.interactions.flags import DISLIKED, RESERVOIR
from models.interactions.reservoir import draw_global_reservoir, extract_samples
from models.interactions.sampler import Sampler
from models.interactions.user_interactions import UserInteractions
from models.kernels.arrays import Int32Array
from models.query import Query, ScratchBuffers
from replay.evaluation.config import EvaluationConfig
from replay.evaluation.event_log import EventLog
from replay.evaluation.metrics import METRIC_LABELS
from replay.evaluation.papers.update_cost import measure_update_cost
from replay.evaluation.plots import Panel, save_figure
from replay.evaluation.protocols import split_folds
from replay.evaluation.scores import Scores, pool_scores, score_run
from replay.evaluation.splits import EventBatch
from replay.evaluation.tables import format_table

SAMPLE_SHARES = (1.0, 0.75, 0.5, 0.25, 0.15, 0.1, 0.06)
STR, SIMR = "STR", "SIMR"
FROM_STATE, FROM_SAMPLE = "STR, scored from the record", "STR, scored from the sample"


class _ReservoirComparison:
    """A `Recommender` with cosine IBCF on an STR sample, and on a SIMR sample of the same size."""

    def __init__(self, log: EventLog, state_config: UserStateConfig, config: EngineConfig) -> None:
        self._log, self._state_config = log, state_config
        self._str, self._simr = Engine(config, log.vocabulary), Engine(config, log.vocabulary)
        self._scratch = ScratchBuffers(log.vocabulary)

    def learn(self, batch: EventBatch) -> None:
        log, config = self._log, self._state_config
        self._unbounded = _aggregate_events(log, replace(config, seen=len(log)), batch.events)
        self._bounded = _aggregate_events(log, config, batch.events)
        stratified = extract_samples(self._unbounded)
        liked = self._unbounded.filter(self._unbounded.values["flags"] & DISLIKED == 0)
        sample_size = len(stratified.values)
        simple = draw_global_reservoir(liked, log.vocabulary.hashes, sample_size, config.seed)
        for engine, samples in ((self._str, stratified), (self._simr, simple)):
            engine.set_samples(samples)
            engine.refresh_fully()

    def recommend(self, test_cases: EventBatch, list_size: int) -> dict[str, Int32Array]:
        def rank_items(engine: Engine, interactions: UserInteractions) -> Int32Array:
            return engine.rank(Query(interactions, list_size=list_size), self._scratch).items

        users = test_cases.user_indices
        histories, states = self._unbounded.take(users), self._bounded.take(users)
        lists = {STR: rank_items(self._str, histories), SIMR: rank_items(self._simr, histories)}
        is_complete = len(states.values) == len(histories.values)
        lists[FROM_STATE] = lists[STR] if is_complete else rank_items(self._str, states)
        # An interaction of weight 0 only excludes its item.
        states.values["weight"][states.values["flags"] & RESERVOIR == 0] = 0
        return lists | {FROM_SAMPLE: rank_items(self._str, states)}


@dataclass(frozen=True)
class SamplingExperiment:
    log: EventLog
    config: EvaluationConfig
    user_state_config: UserStateConfig
    engine_config: EngineConfig
    log_message: Callable[[str], None]

    def run(self, output_directory: Path) -> Iterator[str]:
        """Save the figures in `output_directory`, and yield the sections of the report."""
        shares, cosine = self._select_sizes(), replace(self.engine_config, engine="cosine")
        configs = [replace(self.user_state_config, reservoir=size, recent=0) for size in shares]
        scores = self._score_reservoirs(configs, cosine)
        yield from self._report_scores(shares, scores, output_directory / "sampling-quality.png")
        self.log_message("the cost of updates")
        yield measure_update_cost(self.log, configs, cosine, output_directory / "sampling-cost.png")

    def _select_sizes(self) -> dict[int, float]:
        """Map the reservoir sizes that best match `SAMPLE_SHARES` to the shares that they keep."""
        unbounded = UserStateConfig(reservoir=len(self.log), recent=0)
        events = next(split_folds(self.log, self.config)).train.events
        lengths = extract_samples(_aggregate_events(self.log, unbounded, events)).lengths
        lengths = lengths[lengths > 0]
        longer_user_counts = len(lengths) - np.bincount(lengths, minlength=2).cumsum()
        shares = longer_user_counts[:-1].cumsum() / np.maximum(lengths.sum(), 1)
        nearest = (int(np.abs(shares - target).argmin()) for target in SAMPLE_SHARES)
        return {index + 1: float(shares[index]) for index in nearest}

    def _score_reservoirs(
        self, state_configs: list[UserStateConfig], config: EngineConfig
    ) -> list[dict[str, Scores]]:
        log = self.log
        runs_by_size: list[list[dict[str, Scores]]] = [[] for _ in state_configs]
        for fold_number, fold in enumerate(split_folds(log, self.config), 1):
            self.log_message(f"fold {fold_number}")
            for state_config, runs in zip(state_configs, runs_by_size, strict=True):
                recommender = _ReservoirComparison(log, state_config, config)
                runs.append(score_run([fold], recommender, config.list_size, len(log.vocabulary)))
        return [pool_scores(runs) for runs in runs_by_size]

    def _report_scores(
        self, shares: dict[int, float], runs: list[dict[str, Scores]], plot_path: Path
    ) -> Iterator[str]:
        list_size = self.engine_config.list_size
        panels = [
            Panel(
                "Share of the training data kept, %",
                f"{METRIC_LABELS[metric]}@{list_size}",
                [round(100 * share) for share in shares.values()],
                {name: [run[name][metric] for run in runs] for name in (STR, SIMR, FROM_SAMPLE)},
                log_x=True,
            )
            for metric in ("map", "ndcg")
        ]
        save_figure(plot_path, "Cosine IBCF on a sample (95% intervals)", panels)
        sections: dict[str, Callable[[Scores], object]] = {
            f"MAP@{list_size} (figures 1 to 3)": lambda scores: scores["map"],
            f"NDCG@{list_size} (figures 4 to 6)": lambda scores: scores["ndcg"],
            "Aggregate diversity (table 2)": lambda scores: round(scores.aggregate_diversity),
            "Gini diversity (table 3)": lambda scores: f"{scores.gini_diversity:.3f}",
        }
        names = STR, SIMR, FROM_STATE, FROM_SAMPLE
        for title, get_cell in sections.items():
            rows = [
                [size, f"{share:.1%}", *(get_cell(run[name]) for name in names)]
                for (size, share), run in zip(shares.items(), runs, strict=True)
            ]
            yield f"## {title}\n\n{format_table(['k', 'Kept', *names], rows)}"


def _aggregate_events(
    log: EventLog, config: UserStateConfig, events: UserInteractions
) -> UserInteractions:
    sampler = Sampler(config, log.vocabulary)
    return sampler.aggregate_by_item(sampler.merge(events))
