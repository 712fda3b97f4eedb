"""Prometheus metrics. They are collected at each scrape, so the hot path only adds integers."""

from collections import Counter
from collections.abc import Iterator
from itertools import accumulate, islice
from math import nan

from aiohttp import web
from prometheus_client import CollectorRegistry, Metric, ProcessCollector
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, HistogramMetricFamily
from prometheus_client.exposition import choose_encoder
from prometheus_client.registry import Collector

from streams.formats.report import LATENCY_BOUNDS, MAX_UNKNOWN_TYPE_NAMES, Counts
from streams.monitoring.faults import FAULT_KINDS
from streams.monitoring.monitor import DeploymentMonitor
from streams.serving.worker_view import WorkerView
from streams.web.parameters import NoParams
from streams.web.route import RequestContext

_MAX_LABEL_LENGTH = 64
_COUNTERS = {
    "events": ("events", "Valid interactions read from the input topics."),
    "applied": ("events_applied", "Interactions merged into users' records."),
    "ignored": ("events_ignored", "Records that their type or the mapping excludes."),
    "unknown_types": ("events_unknown_type", "Interactions of an unknown type."),
    "outside_catalog": ("events_outside_catalog", "Events whose item is not in the catalog."),
    "lists": ("lists", "Users' lists published."),
    "similar_lists": ("similar_lists", "Lists of similar items published."),
    "forgotten": ("users_forgotten", "Users erased on request."),
    "merged": ("users_merged", "Anonymous ids merged into users."),
    "expired": ("users_expired", "Users deleted for being idle."),
    "predictions": ("predictions", "Events that followed a published list."),
    "hits": ("hits", "Events whose item was on the list that they followed."),
}
_MODEL_GAUGES = {
    "users": ("users", "Users in the model."),
    "items": ("items", "Items in a sample or in the catalogue."),
    "entries": ("entries", "Items in all users' samples."),
    "bytes": ("bytes", "Size of the model's arrays."),
    "stale_rows": ("stale_rows", "Neighbour rows that are due to be rebuilt."),
    "staleness": ("staleness_ratio", "Changes that neighbour rows lack, as a share of entries."),
    "seconds_behind": ("staleness_seconds", "Age of the oldest sample awaiting a model refresh."),
}


class MetricsHandler(Collector):
    def __init__(self, worker: WorkerView, monitor: DeploymentMonitor) -> None:
        self._worker, self._monitor = worker, monitor
        self.request_counts: Counter[tuple[str, int]] = Counter()
        self._registry = CollectorRegistry()
        self._registry.register(self)
        ProcessCollector(registry=self._registry)

    async def get_metrics(self, context: RequestContext, _: NoParams) -> web.Response:
        """This worker's metrics, in Prometheus's text format."""
        encode, content_type = choose_encoder(context.request.headers.get("Accept", ""))
        return web.Response(body=encode(self._registry), headers={"Content-Type": content_type})

    def collect(self) -> Iterator[Metric]:
        report = self._worker.build_report()
        counts = report.counts
        for field, (name, help_text) in _COUNTERS.items():
            yield CounterMetricFamily(f"forebay_{name}", help_text, getattr(counts, field))
        for field, (name, help_text) in _MODEL_GAUGES.items():
            yield GaugeMetricFamily(f"forebay_model_{name}", help_text, report.model[field])
        for name, help_text, value in (
            ("ready", "1 if its records and model are restored.", self._worker.is_ready),
            ("partitions", "Partitions of the users that it owns.", len(report.partitions)),
            ("sampled_ratio", "Share of remembered items in samples.", report.share_sampled),
        ):
            yield GaugeMetricFamily(f"forebay_{name}", help_text, value)
        yield from self._collect_deployment_metrics()
        yield build_unknown_type_metric(counts)

        rejects = CounterMetricFamily("forebay_rejects", "Bad input records.", labels=["reason"])
        for reason, count in counts.rejects.items():
            rejects.add_metric([reason], count)
        yield rejects
        bounds = [*map(str, LATENCY_BOUNDS), "+Inf"]
        yield HistogramMetricFamily(
            "forebay_event_to_list_seconds",
            "From an event's record timestamp to the commit of its user's list.",
            list(zip(bounds, accumulate(counts.latencies), strict=True)),
            counts.latency_seconds,
        )
        requests = CounterMetricFamily(
            "forebay_http_requests", "HTTP requests answered.", labels=["route", "status"]
        )
        for (route, status), count in self.request_counts.items():
            requests.add_metric([route, str(status)], count)
        yield requests

    def _collect_deployment_metrics(self) -> Iterator[Metric]:
        """These are the same on every worker. An unknown value is NaN, never 0."""
        monitor = self._monitor
        lag, unowned = monitor.current_lag, monitor.find_unowned_partitions()
        for name, help_text, value in (
            (
                "lag_records",
                "Event and catalog records not yet acknowledged, on all partitions.",
                lag.input_records if lag else nan,
            ),
            (
                "lag_catalog_records",
                "The catalog records among forebay_lag_records.",
                lag.catalog_records if lag else nan,
            ),
            (
                "lag_routed_messages",
                "Batches of events routed and not yet acknowledged, on all partitions.",
                lag.routed_messages if lag else nan,
            ),
            ("lag_age_seconds", "Age of the last lag measurement.", monitor.lag_age_seconds),
            (
                "unowned_partitions",
                "Partitions of the users that no running worker owns.",
                nan if unowned is None else len(unowned),
            ),
        ):
            yield GaugeMetricFamily(f"forebay_{name}", help_text, value)
        faults = GaugeMetricFamily("forebay_faults", "The installation's faults.", labels=["kind"])
        fault_counts = Counter(fault.kind for fault in monitor.find_faults())
        for kind in FAULT_KINDS:
            faults.add_metric([kind], fault_counts[kind])
        yield faults


def build_unknown_type_metric(counts: Counts) -> CounterMetricFamily:
    """The labels come from input events, so their number and length are limited."""
    label_counts: Counter[str] = Counter()
    for name, count in islice(counts.unknown_type_names.items(), MAX_UNKNOWN_TYPE_NAMES):
        label = "".join(c if c.isprintable() else "\ufffd" for c in name[:_MAX_LABEL_LENGTH])
        label_counts[label] += count
    family = CounterMetricFamily(
        "forebay_events_unknown_type_by_name",
        f"Interactions of the first {MAX_UNKNOWN_TYPE_NAMES} unknown types.",
        labels=["type"],
    )
    for label, count in label_counts.items():
        family.add_metric([label], count)
    return family
