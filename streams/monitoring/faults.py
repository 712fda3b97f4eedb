"""Fault detection for a deployment. An unknown state counts as a fault."""

from collections.abc import Mapping
from typing import Literal, get_args

from msgspec import Struct

from streams.formats.report import (
    REPORT_INTERVAL_SECONDS,
    REPORT_TIMEOUT_SECONDS,
    Report,
    get_live_reports,
)

STALE_AFTER_SECONDS = 3 * REPORT_INTERVAL_SECONDS
"""A report or a lag measurement of at least this age is stale."""

FaultKind = Literal[
    "kafka_unavailable",
    "unowned_partitions",
    "silent_worker",
    "stale_report",
    "worker_problem",
    "settings_differ",
    "placement_error",
]
FAULT_KINDS: tuple[FaultKind, ...] = get_args(FaultKind)


class Fault(Struct, frozen=True):
    """`worker` is null if the fault concerns the whole installation."""

    kind: FaultKind
    message: str
    worker: str | None = None


def find_unowned_partitions(
    reports: Mapping[str, Report], partition_count: int, now: float
) -> list[int]:
    """Return the user partitions that no live worker in the state `running` owns."""
    running = [report for report in get_live_reports(reports, now) if report.state == "running"]
    return sorted(set(range(partition_count)).difference(*(r.partitions for r in running)))


def find_silent_workers(reports: Mapping[str, Report], now: float) -> list[Report]:
    """Return the workers that timed out without stopping, and that no rebalance has replaced."""

    def is_replaced(silent: Report) -> bool:
        later = [report for report in reports.values() if report.time > silent.time]
        owned = {partition for report in later for partition in report.partitions}
        is_reassigned = bool(silent.partitions) and owned.issuperset(silent.partitions)
        return is_reassigned or any(report.generation > silent.generation for report in later)

    return [
        report
        for report in reports.values()
        if report.state != "stopped"
        and now - report.time >= REPORT_TIMEOUT_SECONDS
        and not is_replaced(report)
    ]


def have_different_settings(workers: list[Report]) -> bool:
    return len({(worker.settings, *worker.inputs) for worker in workers}) > 1


def find_faults(
    reports: Mapping[str, Report], partition_count: int, now: float, kafka_error: str | None = None
) -> list[Fault]:
    """`reports` holds the last report of every worker, live or not.

    Reports arrive through Kafka, so with a `kafka_error` their age implies no worker fault.
    """
    if kafka_error is not None:
        return [Fault("kafka_unavailable", kafka_error)]
    faults = []
    if unowned := find_unowned_partitions(reports, partition_count, now):
        noun = "partition" if len(unowned) == 1 else "partitions"
        message = f"No running worker owns {noun} {', '.join(map(str, unowned))}."
        faults.append(Fault("unowned_partitions", message))
    for report in find_silent_workers(reports, now):
        message = f"Worker {report.worker} has not reported for {now - report.time:,.0f} s."
        faults.append(Fault("silent_worker", message, report.worker))
    workers = get_live_reports(reports, now)
    for report in workers:
        if (age := now - report.time) >= STALE_AFTER_SECONDS:
            message = f"The last report of worker {report.worker} is {age:.0f} s old."
            faults.append(Fault("stale_report", message, report.worker))
        if report.problem:
            message = f"Worker {report.worker}: {report.problem}"
            faults.append(Fault("worker_problem", message, report.worker))
    if have_different_settings(workers):
        faults.append(Fault("settings_differ", "The workers' settings or source topics differ."))
    for error in dict.fromkeys(error for report in workers for error in report.placement_errors):
        faults.append(Fault("placement_error", error[:1].upper() + error[1:]))
    return faults
