import numpy as np
import pytest

from models.kernels.top_k import HISTOGRAM_SIZE, SCORED_ITEM_DTYPE, select_top_k
from models.kernels.vocabulary import Vocabulary


@pytest.mark.parametrize("spread", [0, 0.01, 1, 25])
def test_select_top_k_matches_sorting_by_score_then_id(spread):
    rng, vocabulary = np.random.default_rng(0), Vocabulary()
    items = vocabulary.intern([f"é{number}" for number in rng.permutation(300)])
    for _ in range(40):
        scored = np.empty(rng.integers(1, 300), SCORED_ITEM_DTYPE)
        scored["item"] = rng.permutation(items)[: len(scored)]
        scored["score"] = rng.choice(np.exp(spread * rng.uniform(-3, 3, 50)), len(scored))
        top = np.empty(rng.integers(1, len(scored) + 1), SCORED_ITEM_DTYPE)
        select_top_k(scored, top, vocabulary.strings, np.empty(HISTOGRAM_SIZE, np.int32))
        expected = sorted(scored.tolist(), key=lambda pair: (-pair[1], vocabulary.ids[pair[0]]))
        assert sorted(top.tolist()) == sorted(expected[: len(top)])
