// The inputs of a preview, and its result: the current list beside the draft's.

import { formatAttribute, ItemImage } from "../attributes.js";
import { EmptyState, ItemLink, Tag } from "../components.js";
import { h, setChildren } from "../dom.js";
import { Field } from "./fields.js";

const RULE_LABELS = { default_filter: "default filter", pin: "pinned", explore: "explored" };
const QUOTED_TEXT_PATTERN = /'[^']*'|"[^"]*"/g;

function findParameterNames({ filter = "", boost = "" }) {
  const findNames = (text) => text.replace(QUOTED_TEXT_PATTERN, "").match(/(?<=(?<!:):)\w+/g) ?? [];
  return [...new Set([filter, boost].flatMap(findNames))];
}

/** `updateParameters(placement)` shows an input for each `:NAME` in its expressions. */
export function createPreviewInputs() {
  const [user, item] = [h("input"), h("input")];
  const container = h("div.field-grid");
  const fieldsByName = new Map();
  const getField = (name) => {
    if (!fieldsByName.has(name)) {
      fieldsByName.set(name, Field(`param.${name}`, `:${name}`, h("input")));
    }
    return fieldsByName.get(name);
  };
  const idFields = [
    Field("user", "User id", user, "Empty for an anonymous visit."),
    Field("item", "Item id", item, "For a product page's list."),
  ];
  let parameterNames = [];
  const updateParameters = (...placements) => {
    parameterNames = [...new Set(placements.flatMap(findParameterNames))];
    setChildren(container, idFields, parameterNames.map(getField));
  };
  const getRequest = () => {
    const entries = parameterNames.map((name) => [name, getField(name).querySelector("input").value]);
    const params = Object.fromEntries(entries.filter(([, value]) => value !== ""));
    return { user: user.value, item: item.value, params };
  };
  return { element: container, updateParameters, getRequest };
}

function RuleEffect({ rule, detail, factor }, isRemoved) {
  const variant = isRemoved && rule !== "boost" ? "error" : "accent";
  const label = factor == null ? RULE_LABELS[rule] ?? rule : `boost ×${+factor.toPrecision(3)}`;
  return h("div.rule", Tag(label, variant), factor == null && detail && [" ", h("code", detail)]);
}

function PreviewList(title, entries, emptyText, imageHosts, isRemoved = false) {
  const renderRow = ({ item, title, source, attributes, rules = [] }) => {
    const values = Object.entries(attributes ?? {}).map(
      ([name, value]) => `${name} ${formatAttribute(value)}`,
    );
    const description = h(
      "div",
      h("div.title", ItemLink(item, title)),
      h("div.note", source && [Tag(source), " "], values.join(" · ")),
      rules.map((effect) => RuleEffect(effect, isRemoved)),
    );
    return h("li", { "data-item": item }, description, ItemImage(attributes, imageHosts));
  };
  const list = entries.length
    ? h(isRemoved ? "ul.ranking" : "ol.ranking", entries.map(renderRow))
    : EmptyState(emptyText);
  return h("section", { "aria-label": title }, h("h3", title), list);
}

export function PreviewResult({ current, current_error, draft, removed }, imageHosts) {
  return [
    h(
      "div.comparison",
      PreviewList("Current", current, current_error ?? "There is no current list.", imageHosts),
      PreviewList("Draft", draft, "The draft's list is empty.", imageHosts),
    ),
    removed.length > 0 && PreviewList("Removed", removed, null, imageHosts, true),
  ];
}
