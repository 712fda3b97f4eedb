"""The worker's sampler and engine, without Kafka."""

from models.config import EngineConfig, UserStateConfig
from models.engine import Engine
from models.interactions.reservoir import extract_samples
from models.interactions.sampler import Sampler
from models.interactions.user_interactions import UserInteractions
from models.kernels.arrays import Int32Array
from models.query import Query, ScratchBuffers
from replay.evaluation.event_log import EventLog
from replay.evaluation.rules import NO_RULES, Rules
from replay.evaluation.splits import EventBatch
from replay.evaluation.user_store import InMemoryUserStore

BASELINE_ENGINE = "popular"


class OfflinePipeline:
    """A `Recommender` for the configured engine and the baseline, fully refreshed by `learn`."""

    def __init__(
        self,
        log: EventLog,
        state_config: UserStateConfig,
        config: EngineConfig,
        rules: Rules = NO_RULES,
    ) -> None:
        config, self._rules = rules.override_config(config), rules
        self.engine, self.scratch = Engine(config, log.vocabulary), ScratchBuffers(log.vocabulary)
        self.engine.set_items(log.catalog)
        rules.set_placements(self.engine)
        self._store = InMemoryUserStore(Sampler(state_config, log.vocabulary), len(log.user_ids))
        self._event_count = 0

    @property
    def sample_share(self) -> float:
        return self.engine.samples.entry_count / max(self._event_count, 1)

    def learn(self, batch: EventBatch) -> None:
        self._event_count += len(batch.events.values)
        self.engine.set_samples(extract_samples(self._store.apply_events(batch)))
        self.engine.refresh_fully()

    def get_interactions(self, test_cases: EventBatch) -> UserInteractions:
        return self._store.preview_events(test_cases)

    def recommend(self, test_cases: EventBatch, list_size: int) -> dict[str, Int32Array]:
        query = Query(
            self.get_interactions(test_cases),
            list_size=list_size,
            placement=self._rules.placement_name,
            parameters=self._rules.parameters,
        )
        return {
            name: self.engine.prepare_and_rank(query._replace(engine=name), self.scratch).items
            for name in dict.fromkeys((self.engine.config.engine, BASELINE_ENGINE))
        }
