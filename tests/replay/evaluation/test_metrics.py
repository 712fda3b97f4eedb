import numpy as np
import pytest
import pytrec_eval
from scipy import stats

from models.interactions.user_interactions import UserInteractions, make_interactions
from replay.evaluation.metrics import (
    compute_accuracy,
    compute_aggregate_diversity,
    compute_gini_diversity,
    estimate_mean,
)


def score_random_lists(seed, list_size, list_count=200, item_count=40):
    """Some lists are short, and the relevant sets are both smaller and larger than a list."""
    rng = np.random.default_rng(seed)
    lists = np.array([rng.permutation(item_count)[:list_size] for _ in range(list_count)], np.int32)
    lists[::7, (list_size + 1) // 2 :] = -1
    relevant_sets = [rng.permutation(item_count)[: rng.integers(1, 25)] for _ in range(list_count)]
    offsets = np.cumsum([0, *map(len, relevant_sets)])
    ground_truth = UserInteractions(
        [""] * list_count, offsets, make_interactions(np.concatenate(relevant_sets))
    )
    qrels = {
        f"{row:03}": dict.fromkeys(map(str, relevant), 1)
        for row, relevant in enumerate(relevant_sets)
    }
    run = {
        f"{row:03}": {
            str(item): float(list_size - rank) for rank, item in enumerate(ranked) if item >= 0
        }
        for row, ranked in enumerate(lists)
    }
    return compute_accuracy(lists, ground_truth), qrels, run


@pytest.mark.parametrize("list_size", [1, 10, 20])
def test_accuracy_matches_trec_eval(list_size):
    actual, qrels, run = score_random_lists(list_size, list_size)
    names = {
        "hit_rate": "success",
        "ndcg": "ndcg_cut",
        "map": "map_cut",
        "precision": "P",
        "recall": "recall",
    }
    reference = pytrec_eval.RelevanceEvaluator(
        qrels, {f"{name}.{list_size}" for name in names.values()}
    )
    expected = reference.evaluate(run)
    for metric, values in actual.items():
        assert values == pytest.approx(
            [expected[row][f"{names[metric]}_{list_size}"] for row in qrels]
        )


def test_accuracy_matches_ranx(monkeypatch):
    # ranx's kernels take far longer to compile than to interpret on 200 lists.
    monkeypatch.setattr("numba.config.DISABLE_JIT", True)
    ranx = pytest.importorskip("ranx", reason="ranx comes with the bench extra")
    actual, qrels, run = score_random_lists(0, 10)
    reference = ranx.evaluate(
        ranx.Qrels(qrels), ranx.Run(run), [f"{metric}@10" for metric in actual], return_mean=False
    )
    for metric, values in actual.items():
        assert values == pytest.approx(reference[f"{metric}@10"])


def test_diversity_matches_the_published_equations():
    lists = np.array([[0, 1], [0, 2], [0, -1], [0, 1]], np.int32)
    assert compute_aggregate_diversity(lists) == 3
    ascending = [0, 1, 2, 4]
    expected = 2 * sum((4 + 1 - rank) / 5 * count / 7 for rank, count in enumerate(ascending, 1))
    assert compute_gini_diversity(lists, 4) == pytest.approx(expected)
    assert compute_gini_diversity(np.array([[0, 1], [2, 3]], np.int32), 4) == pytest.approx(1)


def test_interval_with_one_list_per_user_is_students_t():
    values = np.random.default_rng(0).random(30)
    mean, margin = estimate_mean(values, np.arange(30, dtype=np.int32) * 3)
    interval = stats.ttest_1samp(values, 0).confidence_interval()
    assert (mean - margin, mean + margin) == pytest.approx(tuple(interval))


def test_duplicate_lists_of_a_user_do_not_narrow_the_interval():
    values, user_indices = np.random.default_rng(0).random(30), np.arange(30, dtype=np.int32)
    assert estimate_mean(np.tile(values, 10), np.tile(user_indices, 10)) == pytest.approx(
        estimate_mean(values, user_indices)
    )
