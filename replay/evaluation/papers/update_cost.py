"""The claim that Aytekin 2018 leaves untested: sampling makes incremental updates cheaper."""

import time
from pathlib import Path

import numpy as np

from models.config import EngineConfig, UserStateConfig
from models.interactions.reservoir import extract_samples
from replay.evaluation.event_log import EventLog
from replay.evaluation.metrics import Estimate
from replay.evaluation.offline import OfflinePipeline
from replay.evaluation.plots import Panel, save_figure
from replay.evaluation.splits import EventBatch
from replay.evaluation.tables import format_table

_BATCH_COUNT, _MAX_BATCH_SIZE = 20, 100


def measure_update_cost(
    log: EventLog, state_configs: list[UserStateConfig], config: EngineConfig, plot_path: Path
) -> str:
    """Train on most of `log`, then time the rest in small batches, each with a full refresh."""
    # Shuffled as in the paper's protocol: a file's last rows may all belong to a few users.
    order = np.random.default_rng(0).permutation(len(log))
    log = EventLog(log.user_ids, log.user_indices[order], log.interactions[order], log.vocabulary)
    batch_size = min(_MAX_BATCH_SIZE, max(len(log) // 10 // _BATCH_COUNT, 1))
    train_count = max(len(log) - batch_size * _BATCH_COUNT, 1)
    event_count, costs, rows = len(log) - train_count, [], []
    for state_config in state_configs:
        pipeline = OfflinePipeline(log, state_config, config)
        pipeline.learn(EventBatch.from_log_range(log, 0, train_count))
        seconds, sampled_count, pair_count = 0.0, 0, 0
        for start in range(train_count, len(log), batch_size):
            batch = EventBatch.from_log_range(log, start, start + batch_size)
            start_time = time.process_time()
            pipeline.learn(batch)
            seconds += time.process_time() - start_time
            samples = extract_samples(pipeline.get_interactions(batch))
            for row in range(len(samples)):
                added_count = int(np.isin(batch.events[row]["item"], samples[row]["item"]).sum())
                sampled_count += added_count
                pair_count += added_count * (len(samples[row]) - 1)
        costs.append(Estimate(seconds / event_count * 1e6, 0))
        rates = f"{sampled_count / event_count:.0%}", f"{pair_count / event_count:,.1f}"
        rows.append([state_config.reservoir, *rates, f"{costs[-1].mean:,.0f}"])
    panel = Panel(
        "Reservoir size k (the largest keeps everything)",
        "CPU time for one event, µs",
        [state_config.reservoir for state_config in state_configs],
        {f"STR, with the model made exact after every {batch_size} events": costs},
        log_x=True,
        log_y=True,
    )
    save_figure(plot_path, "Cosine IBCF: CPU time of incremental updates", [panel])
    header = ["k", "Events that enter the sample", "New pairs an event", "CPU µs an event"]
    return f"## Cost of incremental updates\n\n{format_table(header, rows)}"
