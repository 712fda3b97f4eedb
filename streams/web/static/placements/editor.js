// The inputs for every field of a placement.

import { h } from "../dom.js";
import { Field, FieldGroup, RowList, Select } from "./fields.js";

const MAX_LIST_SIZE = 1000;
const RESERVED_WORDS = new Set(
  `and between case context_item else end false in is like not null or then true when`.split(" "),
);

const LabeledControl = (text, control) => h("label", h("span.note", text), control);
const CountInput = (value, attributes) =>
  h("input", { type: "number", min: 1, max: MAX_LIST_SIZE, value, ...attributes });
const FractionInput = (value, placeholder) =>
  h("input", { type: "number", min: 0, max: 1, step: "any", value, placeholder });
const ExpressionInput = (text) =>
  h("textarea.expression", { rows: 2, spellcheck: "false", autocapitalize: "off" }, text);
const getNumber = (input) => (input.value === "" ? undefined : input.valueAsNumber);
const getExpression = (input) => (input.value.trim() ? input.value : undefined);

const quoteIdentifier = (name) =>
  /^[a-z_][a-z0-9_]*$/.test(name) && !RESERVED_WORDS.has(name)
    ? name
    : `"${name.replaceAll('"', '""')}"`;

/** Edits `timestamp` in local time. An unedited value keeps its precision and its offset. */
function createTimestampInput(timestamp) {
  const date = timestamp && new Date(timestamp);
  const value = date && new Date(date - date.getTimezoneOffset() * 6e4).toISOString().slice(0, 16);
  const input = h("input", { type: "datetime-local", max: "9999-12-31T23:59", value });
  const getValue = () => {
    if (!input.value) return undefined;
    return input.value === value ? timestamp : new Date(input.value).toISOString();
  };
  return { input, getValue };
}

function createPinRow(pin = {}) {
  const item = h("input", { value: pin.item, required: true });
  const position = CountInput(pin.position ?? 1, { required: true });
  const [start, end] = [pin.start, pin.end].map(createTimestampInput);
  return {
    controls: [
      LabeledControl("Pinned item id", item),
      LabeledControl("Position", position),
      LabeledControl("Start (local time)", start.input),
      LabeledControl("End (local time)", end.input),
    ],
    getValue: () => ({
      item: item.value,
      position: getNumber(position),
      start: start.getValue(),
      end: end.getValue(),
    }),
  };
}

function createCapRow(attributeNames, [name, count] = ["category", 2]) {
  const names = [...new Set(["category", ...attributeNames, name])];
  const attribute = Select(names.map((option) => [option, option]), name);
  const maxCount = CountInput(count, { required: true });
  return {
    controls: [LabeledControl("At most", maxCount), LabeledControl("Items per", attribute)],
    getValue: () => [attribute.value, getNumber(maxCount)],
  };
}

/** A button for each attribute, which inserts its name into the last focused of `inputs`. */
function AttributePalette(attributeTypes, inputs) {
  let [activeInput] = inputs;
  for (const input of inputs) input.addEventListener("focus", () => (activeInput = input));
  const renderButton = ([name, type]) => {
    const onclick = () => {
      const { selectionStart, selectionEnd } = activeInput;
      activeInput.setRangeText(quoteIdentifier(name), selectionStart, selectionEnd, "end");
      activeInput.focus();
      activeInput.dispatchEvent(new Event("input", { bubbles: true }));
    };
    return h("button.chip", { type: "button", onclick }, name, " ", h("span.note", type));
  };
  const buttons = Object.entries(attributeTypes).map(renderButton);
  if (!buttons.length) return h("p.note", "The catalog has no attributes yet.");
  return h("div.chips.palette", { role: "group", "aria-label": "Catalog attributes" }, buttons);
}

/** Returns the form's `elements`, and `getPlacement`, which reads their current values. */
export function createEditor(placement, attributeTypes, status) {
  const attributeNames = Object.keys(attributeTypes);
  const engineOptions = status.engines.map((name) => [name, name]);
  const engine = Select([["", `default (${status.engine})`], ...engineOptions], placement.engine);
  const listSize = CountInput(placement.n, { placeholder: "default" });
  const diversity = FractionInput(placement.diversity, "default");
  const explore = FractionInput(placement.explore, "0");
  const [filter, boost] = [placement.filter, placement.boost].map(ExpressionInput);
  const categories = h("textarea", { rows: 2 }, placement.category?.join("\n"));
  const publish = h("input", { type: "checkbox", checked: placement.publish });
  const selectedFields = (placement.fields ?? []).map((name) => name.toLowerCase());
  const fieldInputs = [...new Set([...selectedFields, ...attributeNames])].map((value) =>
    h("input", { type: "checkbox", value, checked: selectedFields.includes(value) }),
  );
  const capEntries = Object.entries(placement.max_per ?? {});
  const caps = RowList("cap", capEntries, (cap) => createCapRow(attributeNames, cap));
  const pins = RowList("pin", placement.pins ?? [], createPinRow);
  const fieldLabels = fieldInputs.map((input) => h("label.checkbox", input, input.value));
  const elements = [
    Field("filter", "Filter", filter, "A SQL condition, such as price <= :limit."),
    Field("boost", "Boost", boost, "A factor of the score, such as 1 + margin."),
    AttributePalette(attributeTypes, [filter, boost]),
    h(
      "div.field-grid",
      Field("engine", "Engine", engine),
      Field("n", "List size", listSize),
      Field("diversity", "Diversity", diversity, "0 to 1: how much to vary categories."),
      Field("explore", "Explore", explore, "0 to 1: the share for items with few events."),
    ),
    Field("category", "Categories", categories, "One per line, such as Outdoors > Hiking."),
    FieldGroup("fields", "Returned fields", h("div.checkboxes", fieldLabels)),
    FieldGroup("max_per", "Caps", caps.elements),
    FieldGroup("pins", "Pins", pins.elements),
    FieldGroup("publish", "Kafka", h("label.checkbox", publish, "Publish every user's list")),
  ];
  const getPlacement = () => ({
    engine: engine.value || undefined,
    n: getNumber(listSize),
    diversity: getNumber(diversity),
    explore: getNumber(explore),
    filter: getExpression(filter),
    boost: getExpression(boost),
    category: categories.value.split("\n").map((line) => line.trim()).filter(Boolean),
    fields: fieldInputs.filter((input) => input.checked).map((input) => input.value),
    max_per: Object.fromEntries(caps.getValues()),
    pins: pins.getValues(),
    publish: publish.checked,
  });
  return { elements, getPlacement };
}
