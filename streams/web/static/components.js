// Components shared by the pages. By convention a component is a PascalCase function.

import { encodeQuery } from "./api.js";
import { h, setChildren } from "./dom.js";
import { formatCategory, formatScore, getHue } from "./format.js";

export const buildPageUrl = (page, params = {}) => `#/${page}${encodeQuery(params)}`;
export const UserLink = (id) => h("a", { href: buildPageUrl("user", { id }) }, h("bdi", id));
export const ItemLink = (id, title) =>
  h("a", { href: buildPageUrl("item", { id }) }, h("bdi", title || id));

export const EmptyState = (...children) => h("p.empty", children);
export const Tag = (text, variant = "plain") => h(`span.tag.${variant}`, text);

export function Heading(title, note, ...controls) {
  const text = h("div", h("h1", { tabindex: -1 }, title), note && h("p.note", note));
  return h("div.heading", text, controls);
}

export function Card(title, note, ...body) {
  const header = h("header", h("h2", title), note && h("p.note", note));
  return h("section.card", { "aria-label": title }, header, body);
}

/** Each of `stats` is [label, value, note]. */
export function StatList(stats) {
  const renderStat = ([label, value, note]) =>
    h("div", h("dt", label), h("dd.value", value), note && h("dd.note", note));
  return h("dl.stats", stats.map(renderStat));
}

/** A column is "Name" or "Name.class": `number` aligns right, `wide-only` is hidden on a phone. */
export function Table(columns, rows) {
  const renderCell = (tagName, index, content) =>
    h([tagName, ...columns[index].split(".").slice(1)].join("."), content);
  const header = h("tr", columns.map((name, index) => renderCell("th", index, name.split(".")[0])));
  const renderRow = (row) => h("tr", row.map((value, index) => renderCell("td", index, value)));
  return h("div.scroll", h("table", h("thead", header), h("tbody", rows.map(renderRow))));
}

export const Meter = (share) => h("span.meter", { "--share": Math.min(1, share || 0) });

export function CategoryChip(path) {
  const href = buildPageUrl("items", { category: formatCategory(path) });
  return h("a.chip.tinted", { href, "--hue": getHue(path[0]) }, path.join(" › "));
}

export function SearchForm(label, buttonText, value, onSubmit) {
  const attributes = { "aria-label": label, placeholder: label, value };
  const input = h("input", { type: "search", autocomplete: "off", ...attributes });
  const onsubmit = (event) => {
    event.preventDefault();
    onSubmit(input.value);
  };
  return h("form.search", { role: "search", onsubmit }, input, h("button.primary", buttonText));
}

/** One button for each of `options`, with exactly one pressed. Calls `onSelect` at once too. */
export function ToggleGroup(label, options, initialOption, onSelect) {
  const group = h("div.toggle-group", { role: "group", "aria-label": label });
  const selectOption = (option) => {
    for (const button of group.children) button.ariaPressed = button.textContent === option;
    onSelect(option);
  };
  const renderButton = (option) => h("button", { onclick: () => selectOption(option) }, option);
  setChildren(group, options.map(renderButton));
  selectOption(initialOption);
  return group;
}

/** Shows each of `items` with its explanation, and its score relative to the highest. */
export function RankedList(items, renderLink = ItemLink) {
  if (!items.length) return EmptyState("There is nothing to recommend yet.");
  const maxScore = Math.max(...items.map(({ score }) => score));
  const renderRow = ({ item, title, score, source, because, because_title }) => {
    const explanation = [
      Tag(source, source === "popular" ? "plain" : "accent"),
      because != null && [" because of ", ItemLink(because, because_title)],
    ];
    return h(
      "li",
      { "data-item": item },
      h("div", h("div.title", renderLink(item, title)), h("div.note", explanation)),
      h("div.score", formatScore(score), Meter(score / maxScore)),
    );
  };
  return h("ol.ranking", items.map(renderRow));
}

/** A container that shows the result, or the error, of the last promise given to `loadContent`. */
export function AsyncContainer() {
  let latestPromise;
  const element = h("div");
  element.loadContent = async (promise) => {
    latestPromise = promise;
    const content = await promise.catch((error) => EmptyState(error.message));
    if (latestPromise === promise) setChildren(element, content);
  };
  return element;
}
