// A live line chart. The pointer or the arrow keys select an earlier point for the readout.

import { h, setChildren, svg } from "./dom.js";
import { formatTime } from "./format.js";

const MIN_SPAN_SECONDS = 60;
/** The newest points are null until the workers report. An older value is not shown as current. */
const MAX_READOUT_AGE_SECONDS = 5;

function roundUpAxisMax(value) {
  const power = 10 ** Math.floor(Math.log10(value));
  return power * [1, 2, 4, 6, 8, 10].find((step) => step * power >= value);
}

/** Returns the runs of consecutive `points` that have a value for `key`. */
function splitIntoRuns(points, key) {
  const runs = [[]];
  for (const point of points) point[key] == null ? runs.push([]) : runs.at(-1).push(point);
  return runs.filter((run) => run.length);
}

/** `series` maps a key of the points to its label. The value axis reaches at least `minAxisMax`. */
export function LineChart(title, series, formatValue, minAxisMax) {
  const keys = Object.keys(series);
  const readout = h("div.readout");
  const [valueAxis, timeAxis] = [h("div.value-axis"), h("div.time-axis")];
  const viewport = { viewBox: "0 0 100 100", preserveAspectRatio: "none", "aria-hidden": true };
  const lines = svg("svg", viewport);
  let [points, startTime, span, selectedTime] = [[], 0, MIN_SPAN_SECONDS, null];

  function drawChart() {
    const endTime = points.at(-1)?.time ?? Date.now() / 1000;
    span = Math.max(MIN_SPAN_SECONDS, endTime - (points[0]?.time ?? endTime));
    startTime = endTime - span;
    const values = points.flatMap((point) => keys.map((key) => point[key]));
    const axisMax = roundUpAxisMax(Math.max(minAxisMax, ...values));
    const getX = (point) => (100 * (point.time - startTime)) / span;
    const renderSeries = (key, index) =>
      splitIntoRuns(points, key).map((run) => {
        const vertices = run.map((point) => `${getX(point)},${100 - (100 * point[key]) / axisMax}`);
        const d = `M${vertices.join("L")}`;
        const lineClass = `line series-${index} ${run.length > 1 ? "" : "dot"}`;
        return [
          index === 0 && svg("path", { class: "area", d: `${d}V100H${getX(run[0])}Z` }),
          svg("path", { class: lineClass, d: `${d}h0` }),
        ];
      });
    const selected = points.find((point) => point.time === selectedTime);
    setChildren(
      lines,
      svg("path", { class: "grid", d: "M0,0H100M0,50H100M0,100H100" }),
      keys.map(renderSeries).reverse(),
      selected && svg("path", { class: "cursor", d: `M${getX(selected)},0V100` }),
    );
    setChildren(valueAxis, [axisMax, axisMax / 2, 0].map((value) => h("span", formatValue(value))));
    setChildren(timeAxis, [startTime, endTime].map((time) => h("span", formatTime(time))));
    const latest = points.findLast((point) => point[keys[0]] != null);
    const point = selected ?? (latest?.time >= endTime - MAX_READOUT_AGE_SECONDS ? latest : {});
    const timeNote = selected?.time < endTime && h("span.note", `at ${formatTime(point.time)}`);
    const renderValue = (key, index) =>
      h(`span.series-${index}`, h("b", formatValue(point[key])), " ", series[key]);
    setChildren(readout, keys.map(renderValue), timeNote);
  }

  function selectPoint(point) {
    selectedTime = point?.time;
    drawChart();
  }

  const plot = h("div.plot", {
    tabindex: 0,
    role: "img",
    "aria-label": `${title} over time. The arrow keys read out earlier moments.`,
    onpointermove: ({ clientX }) => {
      const { left, width } = lines.getBoundingClientRect();
      const pointerTime = startTime + (span * (clientX - left)) / width;
      selectPoint(points.find(({ time }) => time + 1 >= pointerTime));
    },
    onkeydown: ({ key }) => {
      const index = points.findIndex(({ time }) => time === (selectedTime ?? points.at(-1)?.time));
      if (key === "ArrowLeft") selectPoint(points[Math.max(0, index - 1)]);
      if (key === "ArrowRight") selectPoint(points[index + 1]);
    },
    onpointerleave: () => selectPoint(null),
    onblur: () => selectPoint(null),
  });
  setChildren(plot, valueAxis, lines, timeAxis);
  const element = h("section.card.chart", { "aria-label": title }, h("h2", title), readout, plot);
  element.setPoints = (newPoints) => {
    points = newPoints;
    drawChart();
  };
  return element;
}
