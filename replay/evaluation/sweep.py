"""Accuracy and memory by reservoir size, to find the smallest size with an acceptable loss."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from msgspec.structs import replace

from models.config import EngineConfig, UserStateConfig
from replay.evaluation.config import EvaluationConfig
from replay.evaluation.evaluate import Evaluation, run_evaluation
from replay.evaluation.event_log import EventLog
from replay.evaluation.plots import Panel, save_figure
from replay.evaluation.rules import NO_RULES, Rules
from replay.evaluation.tables import format_table

MAX_NDCG_LOSS = 0.02
_RESERVOIR_SIZES = (0, 5, 10, 20, 50, 100, 200, 500, 1000)


@dataclass(frozen=True)
class Sweep:
    """Evaluations by ascending reservoir size. The largest size keeps every interaction."""

    by_size: dict[int, Evaluation]

    @property
    def unsampled(self) -> Evaluation:
        return self.by_size[max(self.by_size)]

    @property
    def min_ndcg(self) -> float:
        return (1 - MAX_NDCG_LOSS) * self.unsampled.scores["ndcg"].mean

    @property
    def min_size(self) -> int:
        runs = self.by_size.items()
        return min(size for size, run in runs if run.scores["ndcg"].mean >= self.min_ndcg)

    def to_json(self) -> dict[str, Any]:
        runs = [{"reservoir": size, **run.to_json()} for size, run in self.by_size.items()]
        return {"smallest_reservoir": self.min_size, "sweep": runs}

    def __str__(self) -> str:
        header = ["Reservoir", "Kept", "Model MB", "Hit rate", "NDCG", "NDCG against unsampled"]
        rows = [
            [
                size,
                f"{run.sample_share:.1%}",
                f"{run.model_bytes / 1e6:,.1f}",
                run.scores["hit_rate"],
                run.scores["ndcg"],
                run.scores.estimate_difference(self.unsampled.scores, "ndcg"),
            ]
            for size, run in self.by_size.items()
        ]
        return (
            f"{self.unsampled.engine}, {self.unsampled.format_heading()}\n\n"
            f"{format_table(header, rows)}\n\nThe smallest reservoir that loses under "
            f"{MAX_NDCG_LOSS:.0%} of the unsampled NDCG: --reservoir {self.min_size}"
        )

    def save_plot(self, path: Path) -> None:
        panel = Panel(
            "Model memory, MB (labels: reservoir size)",
            f"NDCG@{self.unsampled.list_size}",
            [run.model_bytes / 1e6 for run in self.by_size.values()],
            {self.unsampled.engine: [run.scores["ndcg"] for run in self.by_size.values()]},
            annotations=[str(size) for size in self.by_size],
            thresholds={f"{MAX_NDCG_LOSS:.0%} below unsampled": self.min_ndcg},
        )
        save_figure(path, f"Smallest reservoir that is good enough: {self.min_size}", [panel])


def run_sweep(
    log: EventLog,
    config: EvaluationConfig,
    user_state_config: UserStateConfig,
    engine_config: EngineConfig,
    log_message: Callable[[str], None],
    rules: Rules = NO_RULES,
) -> Sweep:
    max_size = min(int(np.bincount(log.user_indices, minlength=1).max()), len(log.vocabulary))
    sizes, by_size = (*_RESERVOIR_SIZES, user_state_config.reservoir, max_size), {}
    for size in sorted({min(size, max_size) for size in sizes}):
        if size or user_state_config.recent:
            log_message(f"reservoir {size}")
            state_config = replace(user_state_config, reservoir=size)
            by_size[size] = run_evaluation(log, config, state_config, engine_config, rules)
    return Sweep(by_size)
