import pytest
from hypothesis import given
from hypothesis import strategies as st

from streams.formats.report import LATENCY_BOUNDS, Counts
from streams.monitoring.timeline import Timeline, estimate_quantile
from tests.streams.monitoring.reports import make_report


def make_reports(time, lists, start_time=0.0, worker="a"):
    counts = Counts(lists=lists, start_time=start_time)
    return {worker: make_report(worker, time=time, counts=counts)}


def get_list_rates(timeline):
    return [point.lists for point in timeline.get_points()]


STEPS = st.tuples(
    st.sampled_from([0, 0.001, 0.3, 2, 11]),
    st.sampled_from("abc"),
    st.integers(0, 10_000),
    st.booleans(),
    st.booleans(),
)


@given(st.lists(STEPS, max_size=40))
def test_integral_equals_the_counts_across_restarts_and_missing_reports(steps):
    now = 1.8e9
    timeline, reports, expected = Timeline(now), {}, 0
    now += 1
    for seconds, worker, increase, restarts, is_sampled in steps:
        if restarts:  # a restart takes longer than the sampling interval
            timeline.add_reports(reports, 0, now := now + 0.5)
        if restarts or worker not in reports:
            counts = Counts(start_time=now)
        else:
            counts = reports[worker].counts
        now += seconds
        counts = Counts(
            events=counts.events + 2 * increase,
            lists=counts.lists + increase,
            start_time=counts.start_time,
        )
        reports[worker] = make_report(worker, time=now, counts=counts)
        expected += increase
        if is_sampled:
            timeline.add_reports(reports, 0, now)
    timeline.add_reports(reports, 0, now + 10)
    known = [point for point in timeline.get_points() if point.lists is not None]
    assert sum(point.lists * point.seconds for point in known) == pytest.approx(expected)
    assert sum(point.events * point.seconds for point in known) == pytest.approx(2 * expected)


def test_reports_milliseconds_apart_cause_no_spike():
    timeline = Timeline(0)
    for now, time, lists in ((2, 1.99, 0), (4, 2.01, 578), (6, 6, 578)):
        timeline.add_reports(make_reports(time, lists), 0, now)
    assert get_list_rates(timeline) == pytest.approx([144.5, 144.5, 0])


def test_steady_rate_is_flat_though_reports_and_points_have_different_periods():
    timeline = Timeline(0)
    for now in range(2, 42, 2):
        time = now // 2.25 * 2.25
        timeline.add_reports(make_reports(time, int(100 * time)), 0, now)
    assert get_list_rates(timeline) == pytest.approx([100] * 19 + [None])


def test_missing_reports_are_a_gap_until_the_worker_reports_again():
    timeline = Timeline(0)
    for now in range(2, 14, 2):
        timeline.add_reports(make_reports(2, 20), None if now > 2 else 7, now)
    assert get_list_rates(timeline) == [10] + [None] * 5
    assert [point.lag for point in timeline.get_points()] == [7] + [None] * 5
    timeline.add_reports(make_reports(14, 80), 0, 14)
    assert get_list_rates(timeline) == pytest.approx([10] + [5] * 6)


@pytest.mark.parametrize("start_time", [-100.0, None])
def test_counts_from_before_the_start_are_excluded(start_time):
    timeline = Timeline(0)
    for now, lists in ((2, 9000), (4, 9010)):
        timeline.add_reports(make_reports(now, lists, start_time), 0, now)
    assert get_list_rates(timeline) == [None, 5]


def test_quantiles_lie_in_their_bucket():
    def make_counts(**buckets):
        return [buckets.get(f"b{index}", 0) for index in range(len(LATENCY_BOUNDS) + 1)]

    assert estimate_quantile(make_counts(), 0.5) is None
    assert estimate_quantile(make_counts(b2=10), 0.5) == pytest.approx(sum(LATENCY_BOUNDS[1:3]) / 2)
    assert (
        LATENCY_BOUNDS[5] < estimate_quantile(make_counts(b0=90, b6=10), 0.99) < LATENCY_BOUNDS[6]
    )
    assert (
        estimate_quantile(make_counts(b0=1, **{f"b{len(LATENCY_BOUNDS)}": 9}), 0.5)
        == LATENCY_BOUNDS[-1]
    )
