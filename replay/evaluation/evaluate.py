"""One evaluation: a protocol run against the offline pipeline."""

from dataclasses import dataclass
from statistics import fmean
from typing import Any

from models.config import EngineConfig, UserStateConfig
from replay.evaluation.config import EvaluationConfig
from replay.evaluation.event_log import EventLog
from replay.evaluation.metrics import METRIC_LABELS
from replay.evaluation.offline import BASELINE_ENGINE, OfflinePipeline
from replay.evaluation.protocols import generate_runs
from replay.evaluation.rules import NO_RULES, Rules
from replay.evaluation.scores import Scores, pool_scores, score_run
from replay.evaluation.tables import format_table


@dataclass(frozen=True)
class Evaluation:
    config: EvaluationConfig
    engine: str
    list_size: int
    scores: Scores
    baseline: Scores
    sample_share: float
    model_bytes: int
    placement_name: str | None
    """None if the evaluation had no placements."""

    def to_json(self) -> dict[str, Any]:
        return {
            "protocol": self.config.protocol,
            "split": "validation" if self.config.validation else "test",
            "engine": self.engine,
            "placement": self.placement_name,
            "n": self.list_size,
            "lists": len(self.scores.user_indices),
            "users": self.scores.user_count,
            **self.scores.to_json(),
            "sample_share": self.sample_share,
            "model_bytes": self.model_bytes,
            "baseline": {"engine": BASELINE_ENGINE, **self.baseline.to_json()},
        }

    def format_heading(self) -> str:
        split = " (validation split)" if self.config.validation else ""
        placement = f", under the placement {self.placement_name}" if self.placement_name else ""
        return (
            f"{self.config.protocol}{split}: {len(self.scores.user_indices):,} lists of "
            f"{self.list_size} for {self.scores.user_count:,} users{placement}"
        )

    def __str__(self) -> str:
        scores, baseline = columns = self.scores, self.baseline
        header = ["Metric", self.engine, f"{BASELINE_ENGINE} (baseline)", "Difference"]
        rows: list[list[object]] = [
            [label, scores[metric], baseline[metric], scores.estimate_difference(baseline, metric)]
            for metric, label in METRIC_LABELS.items()
        ]
        aggregate = (f"{column.aggregate_diversity:,.0f}" for column in columns)
        gini = (f"{column.gini_diversity:.4f}" for column in columns)
        rows += ["Aggregate diversity", *aggregate, ""], ["Gini diversity", *gini, ""]
        return (
            f"{self.format_heading()}\n\n{format_table(header, rows)}\n\n"
            f"± gives a 95% confidence interval. The model keeps {self.sample_share:.1%} of the "
            f"training events, in {self.model_bytes / 1e6:,.1f} MB."
        )


def run_evaluation(
    log: EventLog,
    config: EvaluationConfig,
    user_state_config: UserStateConfig,
    engine_config: EngineConfig,
    rules: Rules = NO_RULES,
) -> Evaluation:
    engine_config = rules.override_config(engine_config)
    engine, list_size = engine_config.engine, config.get_list_size(engine_config.list_size)
    runs, shares, model_bytes = [], [], 0
    for splits in generate_runs(log, config):
        pipeline = OfflinePipeline(log, user_state_config, engine_config, rules)
        runs.append(score_run(splits, pipeline, list_size, len(log.vocabulary)))
        shares.append(pipeline.sample_share)
        model_bytes = pipeline.engine.get_stats().bytes
    by_engine = pool_scores(runs)
    scores, baseline = by_engine[engine], by_engine[BASELINE_ENGINE]
    name = rules.placement_name if rules.placements else None
    return Evaluation(config, engine, list_size, scores, baseline, fmean(shares), model_bytes, name)
