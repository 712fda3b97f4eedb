// Form fields that can show an API error.

import { h, setChildren } from "../dom.js";

let nextFieldId = 0;

/** `parameter` is the name that a 400 response uses for `control`. */
export function Field(parameter, label, control, hint) {
  const id = (control.id = `field-${nextFieldId++}`);
  control.setAttribute("aria-describedby", `${id}-hint ${id}-error`);
  return h(
    "div.field",
    { "data-parameter": parameter },
    h("label", { for: id }, label),
    control,
    hint && h("p.note", { id: `${id}-hint` }, hint),
    h("div.field-error", { id: `${id}-error`, role: "alert" }),
  );
}

export function FieldGroup(parameter, legend, ...children) {
  const error = h("div.field-error", { role: "alert" });
  return h("fieldset.field", { "data-parameter": parameter }, h("legend", legend), children, error);
}

export function Select(options, selectedValue) {
  const renderOption = ([value, text]) =>
    h("option", { value, selected: value === selectedValue }, text);
  return h("select", options.map(renderOption));
}

/** Removable rows. `createRow(value)` returns `{controls, getValue}`. */
export function RowList(noun, values, createRow) {
  const list = h("div.rows");
  const notifyChange = () => list.dispatchEvent(new Event("input", { bubbles: true }));
  const appendRow = (value) => {
    const { controls, getValue } = createRow(value);
    const onclick = () => {
      row.remove();
      addButton.focus();
      notifyChange();
    };
    const attributes = { type: "button", "aria-label": `Remove ${noun}`, onclick };
    const row = h("div.field-row", controls, h("button", attributes, "Remove"));
    return list.appendChild(Object.assign(row, { getValue }));
  };
  const onclick = () => {
    appendRow().querySelector("input, select").focus();
    notifyChange();
  };
  const addButton = h("button.add-row", { type: "button", onclick }, `Add ${noun}`);
  for (const value of values) appendRow(value);
  const getValues = () => [...list.children].map((row) => row.getValue());
  return { elements: [list, addButton], getValues };
}

export function clearErrors(root) {
  for (const element of root.querySelectorAll(".field-error")) setChildren(element);
  for (const control of root.querySelectorAll("[aria-invalid]")) control.ariaInvalid = null;
}

/** Shows `error` at the field in `root` that it names, or else in `fallbackElement`. */
export function showError(root, error, fallbackElement) {
  const { parameter, position } = error.body ?? {};
  const name = parameter === "body" ? error.message.match(/\$\.placement\.(\w+)/)?.[1] : parameter;
  const field = name && root.querySelector(`[data-parameter="${CSS.escape(name)}"]`);
  if (!field) {
    setChildren(fallbackElement, error.message);
    return;
  }
  setChildren(field.querySelector(":scope > .field-error"), error.message);
  const control = field.querySelector("input, select, textarea, button");
  if (!control) return;
  control.focus();
  if (!field.matches("fieldset")) control.ariaInvalid = true;
  if (position && control.matches("textarea")) {
    // `position` counts code points from 1, and a selection counts UTF-16 units from 0.
    const start = [...control.value].slice(0, position - 1).join("").length;
    const tokenLength = control.value.slice(start).match(/^[\p{L}\p{N}_]+/u)?.[0].length ?? 1;
    control.setSelectionRange(start, start + tokenLength);
  }
}
