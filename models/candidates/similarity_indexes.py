"""One item similarity index per measure: one is maintained, and the others are built on demand."""

from collections.abc import Iterator
from typing import Literal

from models.config import IbcfConfig
from models.interactions.sample_store import SampleStore
from models.item_similarity.index import ItemSimilarityIndex
from models.item_similarity.similarity import COSINE_OFFSET_WEIGHTS, compute_offset_weights
from models.kernels.arrays import Int32Array

type SimilarityMeasure = Literal["order_aware", "cosine"]


class SimilarityIndexes:
    def __init__(self, config: IbcfConfig, samples: SampleStore, maintained: SimilarityMeasure):
        self._config, self._samples = config, samples
        self.maintained = self._create_index(maintained)
        self.by_measure = {maintained: self.maintained}
        self.min_version = self.erasure_version = 0

    def build_rows(self, measure: SimilarityMeasure, items: Int32Array) -> Iterator[None]:
        """Rebuild in steps the stale rows of `items` in an index that is not maintained.

        No row stays older than `min_version`, or reflects an entry removed by `erasure_version`.
        """
        if measure not in self.by_measure:
            self.by_measure[measure] = self._create_index(measure)
        max_version = max(self.min_version, self.erasure_version)
        min_versions = self._samples.removal_versions[items].clip(self.min_version, max_version)
        return self.by_measure[measure].rebuild_stale_rows(items, min_versions)

    def _create_index(self, measure: SimilarityMeasure) -> ItemSimilarityIndex:
        config = self._config
        weights = COSINE_OFFSET_WEIGHTS if measure == "cosine" else compute_offset_weights(config)
        return ItemSimilarityIndex(config, weights, self._samples)
