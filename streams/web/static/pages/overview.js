import { LineChart } from "../chart.js";
import { Card, EmptyState, Heading, StatList, Table, Tag, ToggleGroup } from "../components.js";
import { h, setChildren } from "../dom.js";
import { formatBytes, formatCompact, formatCount, formatPercent } from "../format.js";
import { formatSeconds, formatTime, pluralize } from "../format.js";

const REFRESH_MILLISECONDS = 2000;

const sum = (values) => values.reduce((a, b) => a + b, 0);
/** Returns null (unknown) if no worker has reported. */
const sumCounts = (workers, name) =>
  workers.length ? sum(workers.map(({ counts }) => counts[name])) : null;

function renderFaults({ faults }) {
  if (!faults.length) return h("div", { hidden: true });
  const messages = h("ul", faults.map(({ message }) => h("li", message)));
  const title = h("h2", pluralize(faults.length, "fault"));
  return h("section.faults", { "aria-label": "Faults" }, title, messages);
}

function renderTotals({ workers }) {
  const formatTotal = (name) => formatCount(sumCounts(workers, name));
  const getModelStat = (name) =>
    workers.length ? Math.max(...workers.map((worker) => worker.model[name])) : null;
  const formatModelStat = (name) => formatCount(getModelStat(name));
  const rejected = formatCount(sum(workers.flatMap(({ counts }) => Object.values(counts.rejects))));
  const predictionCount = sumCounts(workers, "predictions");
  return StatList([
    ["Users", formatModelStat("users"), `${formatModelStat("entries")} sampled items`],
    ["Items", formatModelStat("items"), `model of ${formatBytes(getModelStat("bytes"))}`],
    ["Events", formatTotal("events"), `${rejected} rejected, ${formatTotal("ignored")} ignored`],
    ["Lists published", formatTotal("lists"), `and ${formatTotal("similar_lists")} for items`],
    [
      "Online hit rate",
      formatPercent(predictionCount ? sumCounts(workers, "hits") / predictionCount : null),
      predictionCount
        ? `${formatTotal("hits")} of ${formatCount(predictionCount)} next items`
        : "no next items yet",
    ],
  ]);
}

function renderWorkerState(worker, status) {
  if (status.isKafkaUnavailable) return Tag("stale", "warning");
  if (status.silent_workers.includes(worker)) return Tag("silent", "error");
  if (worker.problem) return Tag(worker.problem, "error");
  if (status.faults.some((fault) => fault.worker === worker.worker)) return Tag("stale", "warning");
  if (worker.state !== "running") return Tag(worker.state, "warning");
  if (status.faults.length) return Tag("running");
  const isUpToDate = worker.settled_at && status.lag === 0 && !status.lag_details.routed_messages;
  return [
    h("span.when-connected", isUpToDate ? Tag("up to date", "success") : Tag("working", "accent")),
    h("span.when-disconnected", Tag("stale", "warning")),
  ];
}

function renderWorkers(status) {
  const { workers, worker: localWorkerId } = status;
  if (!workers.length) return EmptyState("No worker has reported yet.");
  const renderPartition = (id) => h("span.partition", id);
  const renderRow = (worker) => [
    [h("code", worker.worker), worker.worker === localWorkerId && [" ", Tag("this one")]],
    h("code", worker.url),
    renderWorkerState(worker, status),
    worker.partitions.length ? worker.partitions.map(renderPartition) : "standing by",
    formatTime(worker.time),
    formatCount(worker.counts.events),
    formatSeconds(worker.model.seconds_behind),
  ];
  const numeric = ["Reported", "Events", "Model behind"].map((name) => `${name}.number.wide-only`);
  const columns = ["Worker", "Address.wide-only", "State", "Partitions", ...numeric];
  return Table(columns, workers.map(renderRow));
}

function renderLag({ lag_details: details, name }) {
  if (!details) return EmptyState("The lag has not been measured yet.");
  const lags = Object.entries(details.topics);
  const rows = lags.map(([topic, lag]) => [topic, pluralize(lag, "record")]);
  rows.push([`${name}.routed`, pluralize(details.routed_messages, "message")]);
  return Table(["Topic", "Unread.number"], rows.map(([topic, text]) => [h("bdi", topic), text]));
}

function renderUnusualEvents({ workers }) {
  const countsByType = new Map();
  for (const { counts } of workers) {
    for (const [type, count] of Object.entries(counts.unknown_type_names)) {
      countsByType.set(type, (countsByType.get(type) ?? 0) + count);
    }
  }
  const unknownTypeRows = [...countsByType]
    .sort((a, b) => b[1] - a[1])
    .map(([type, count]) => [[Tag("unknown type", "warning"), " ", h("bdi", type)], count]);
  const rows = [
    ["Item outside the catalog, so not recommended", sumCounts(workers, "outside_catalog")],
    ["Ignored", sumCounts(workers, "ignored")],
    ...unknownTypeRows,
    ["Other unknown types", sumCounts(workers, "unknown_types") - sum([...countsByType.values()])],
  ].filter(([, count]) => count > 0);
  return rows.length
    ? Table(["Kind", "Events.number"], rows.map(([kind, count]) => [kind, formatCount(count)]))
    : EmptyState("No ignored events, unknown types or items outside the catalog.");
}

function renderRejects({ workers }) {
  const rejections = workers.flatMap((worker) => worker.rejections).sort((a, b) => b.time - a.time);
  if (!rejections.length) return EmptyState("Nothing has been rejected.");
  const renderRow = ({ time, reason, detail, topic, partition, offset }) => [
    formatTime(time),
    Tag(reason, "error"),
    h("span.prose", detail),
    h("code", `${topic} · ${partition} · ${offset}`),
  ];
  const columns = ["Time.wide-only", "Reason", "Detail", "Topic · partition · offset.wide-only"];
  return Table(columns, rejections.slice(0, 10).map(renderRow));
}

/** Skips unchanged `content`, because replacing it would lose the selection and scroll position. */
function updateContainer(container, content) {
  if (container.firstChild?.isEqualNode(content)) return;
  const scrollLeft = container.firstChild?.scrollLeft ?? 0;
  setChildren(container, content).firstChild.scrollLeft = scrollLeft;
}

export async function renderOverviewPage(api) {
  const [summary, totals, workers, rejects] = [h("span"), h("div"), h("div"), h("div")];
  const [faults, lag, unusualEvents] = [h("div.banner"), h("div"), h("div.height-limited")];
  const page = h("div.stack");
  const charts = [
    LineChart("Throughput", { events: "events/s", lists: "lists/s" }, formatCompact, 10),
    LineChart("Lag", { lag: "records to read" }, formatCompact, 10),
    LineChart("Event to list", { latency_p50: "median", latency_p99: "p99" }, formatSeconds, 0.02),
    LineChart("Share sampled", { share_sampled: "of remembered items" }, formatPercent, 1),
  ];

  let [timeline, spanMinutes] = [[], 1];
  function updateCharts() {
    const points = timeline.filter(({ time }) => time >= timeline.at(-1).time - 60 * spanMinutes);
    for (const chart of charts) chart.setPoints(points);
  }
  const spans = ["1 min", "5 min", "10 min"];
  const spanToggle = ToggleGroup("Span of the charts", spans, spans[0], (span) => {
    spanMinutes = parseInt(span);
    updateCharts();
  });

  function renderStatus(response) {
    const isKafkaUnavailable = response.faults.some(({ kind }) => kind === "kafka_unavailable");
    const allWorkers = [...response.workers, ...response.silent_workers];
    const status = { ...response, workers: allWorkers, isKafkaUnavailable };
    const { name, engine, partitions } = status;
    const isStale = isKafkaUnavailable || (allWorkers.length > 0 && !response.workers.length);
    const workerCount = (isStale ? allWorkers : response.workers).length;
    const sizes = [pluralize(workerCount, "worker"), pluralize(partitions, "partition")];
    const staleNote = isStale ? ["stale: these are the last known figures"] : [];
    setChildren(summary, [name, ...sizes, `engine ${engine}`, ...staleNote].join(" · "));
    page.classList.toggle("stale", isStale);
    updateContainer(faults, renderFaults(status));
    updateContainer(totals, renderTotals(status));
    updateContainer(workers, renderWorkers(status));
    updateContainer(lag, renderLag(status));
    updateContainer(unusualEvents, renderUnusualEvents(status));
    updateContainer(rejects, renderRejects(status));
    timeline = status.timeline;
    updateCharts();
  }

  renderStatus(await api.get("v1/status"));
  api.pollRoute("v1/status", REFRESH_MILLISECONDS, renderStatus);
  setChildren(
    page,
    totals,
    h("div.columns", charts),
    Card("Workers", "Counts run from each worker's start.", workers),
    h(
      "div.columns",
      Card("Unread input", "On every partition, with or without an owner.", lag),
      Card("Unusual events", "Valid, but worth checking at their source.", unusualEvents),
    ),
    Card("Recent rejects", "The topic of rejects has them all, with their bytes.", rejects),
  );
  return [Heading("Overview", summary, spanToggle), faults, page];
}
