from collections import Counter

import pytest

from replay.evaluation.config import EvaluationConfig
from replay.evaluation.protocols import generate_runs, split_next_item
from tests.replay.evaluation.logs import generate_random_events, is_predictable, make_event_log


def get_rows(interactions):
    return interactions.values["seq"].tolist()


def test_next_item_holds_out_the_last_item_and_validation_the_previous_one():
    log = make_event_log([("a", "1"), ("b", "1"), ("a", "2"), ("c", "3"), ("a", "3"), ("c", "1")])
    train, cases, ground_truth = split_next_item(log)
    assert (cases.events.user_ids, get_rows(ground_truth)) == (["a", "c"], [4, 5])
    assert get_rows(train.events) == [0, 2, 1, 3]
    train, cases, ground_truth = split_next_item(log, validation=True)
    assert (cases.events.user_ids, get_rows(ground_truth)) == (["a"], [2])
    assert get_rows(train.events) == [0, 1, 3]


@pytest.mark.parametrize("seed", range(3))
def test_next_item_tests_on_the_last_predictable_event(seed):
    events = generate_random_events(seed)
    train, cases, ground_truth = split_next_item(make_event_log(events))
    last_rows = {events[row][0]: row for row in range(len(events)) if is_predictable(events, row)}
    assert dict(zip(cases.events.user_ids, get_rows(ground_truth), strict=True)) == last_rows
    assert sorted(get_rows(train.events)) == [
        row for row, event in enumerate(events) if row < last_rows[event[0]]
    ]


@pytest.mark.parametrize(
    ("protocol", "fold_count", "tests_per_pair"), [("holdout", 10, 1), ("kfold", 5, 4)]
)
def test_folds_split_pairs_so_that_no_repeat_leaks(protocol, fold_count, tests_per_pair):
    events = generate_random_events(1)
    splits = [
        split for (split,) in generate_runs(make_event_log(events), EvaluationConfig(protocol))
    ]
    tested = Counter()
    for train, _, ground_truth in splits:
        pairs = [events[row][:2] for row in get_rows(ground_truth)]
        tested.update(pairs)
        assert sorted(get_rows(train.events)) == [
            row for row, event in enumerate(events) if event[:2] not in pairs
        ]
    liked = {event[:2] for event in events} - {
        event[:2] for event in events if event[2] == "dislike"
    }
    assert len(splits) == fold_count
    assert tested == dict.fromkeys(liked, tests_per_pair)
    sizes = [len(ground_truth.values) for _, _, ground_truth in splits]
    assert max(sizes) - min(sizes) <= 1


def test_kfold_trains_on_a_fifth_of_each_user():
    log = make_event_log([(f"u{user}", f"i{item}") for item in range(10) for user in range(7)])
    for ((train, _, ground_truth),) in generate_runs(log, EvaluationConfig("kfold")):
        assert (set(train.events.lengths), set(ground_truth.lengths)) == ({2}, {8})


def test_split_seed_determines_the_folds():
    def get_first_fold(seed):
        ((fold,),) = generate_runs(
            make_event_log(generate_random_events(0)),
            EvaluationConfig("holdout", folds=1, split_seed=seed),
        )
        return get_rows(fold.ground_truth)

    assert get_first_fold(1) == get_first_fold(1) != get_first_fold(2)


@pytest.mark.parametrize(("validation", "start", "end"), [(False, 540, 600), (True, 486, 540)])
@pytest.mark.parametrize("step_count", [1, 7, 1000])
def test_stream_case_includes_its_users_earlier_events_and_no_later_events(
    validation, start, end, step_count
):
    events = generate_random_events(2, item_count=150)
    config = EvaluationConfig("stream", validation, stream_steps=step_count)
    (splits,) = generate_runs(make_event_log(events), config)
    learned, tested = [], []
    for train, cases, ground_truth in splits:
        learned += get_rows(train.events)
        assert sorted(learned) == list(range(len(learned)))
        for case, row in enumerate(get_rows(ground_truth)):
            user = events[row][0]
            assert 0 <= row - len(learned) <= (end - start) / step_count
            assert cases.events.user_ids[case] == user
            assert cases.events[case]["seq"].tolist() == [
                earlier for earlier in range(len(learned), row) if events[earlier][0] == user
            ]
            tested.append(row)
    assert tested == [row for row in range(start, end) if is_predictable(events, row)]


def test_stream_cases_limits_the_test_case_count():
    (splits,) = generate_runs(
        make_event_log(generate_random_events(2, item_count=150)),
        EvaluationConfig("stream", stream_cases=9),
    )
    assert sum(len(split.ground_truth) for split in splits) == 9


def test_folds_have_no_validation_split():
    with pytest.raises(ValueError, match="--validation needs next-item or stream"):
        EvaluationConfig("holdout", validation=True)
