// Formats values as text. A null value becomes a dash.

const allowNull = (format) => (value) => (value == null ? "–" : format(value));
const createFormatter = (options) => allowNull(new Intl.NumberFormat("en", options).format);

export const formatCount = createFormatter({ maximumFractionDigits: 0 });
export const formatCompact = createFormatter({ maximumSignificantDigits: 3, notation: "compact" });
export const formatScore = createFormatter({
  maximumSignificantDigits: 3,
  minimumSignificantDigits: 3,
});
export const formatPercent = createFormatter({ maximumSignificantDigits: 3, style: "percent" });
export const formatSeconds = allowNull((seconds) =>
  seconds < 1 ? `${formatCompact(seconds * 1000)} ms` : `${formatCompact(seconds)} s`,
);
export const formatBytes = allowNull((bytes) =>
  bytes < 1e9 ? `${formatCompact(bytes / 1e6)} MB` : `${formatCompact(bytes / 1e9)} GB`,
);
export const pluralize = (count, noun) => `${formatCount(count)} ${noun}${count === 1 ? "" : "s"}`;

export const formatTime = (time) => new Date(time * 1000).toLocaleTimeString("en-GB");

const dateFormat = new Intl.DateTimeFormat("en-GB", { dateStyle: "medium", timeStyle: "short" });
/** A file without timestamps is replayed at time 0. */
export const formatDateTime = (time) => (time ? dateFormat.format(time * 1000) : "no time");

export const formatCategory = (path) => path.join(" > ");

const hues = new Map();

/** A top-level category keeps its hue across pages. Successive hues differ by the golden angle. */
export function getHue(name) {
  if (name != null && !hues.has(name)) hues.set(name, (170 + 137.5 * hues.size) % 360);
  return hues.get(name) ?? 215;
}
