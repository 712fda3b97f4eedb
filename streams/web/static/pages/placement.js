import { encodePath } from "../api.js";
import { buildPageUrl, Card, EmptyState, Heading } from "../components.js";
import { h, setChildren } from "../dom.js";
import { drafts, NEW_PLACEMENT_KEY } from "../placements/drafts.js";
import { createEditor } from "../placements/editor.js";
import { clearErrors, Field, showError } from "../placements/fields.js";
import { createPreviewInputs, PreviewResult } from "../placements/preview.js";

const DEFAULT_NOTE = "Its filter applies to every list, and its other fields to lists that name no placement.";
const reloadPage = () => dispatchEvent(new HashChangeEvent("hashchange"));

export async function renderPlacementPage(api, { name = NEW_PLACEMENT_KEY }) {
  const isNew = name === NEW_PLACEMENT_KEY;
  let [stored, { attributes }, status] = await Promise.all([
    isNew ? {} : api.get(encodePath`v1/placements/${name}`),
    api.get("v1/placements"),
    api.get("v1/status"),
  ]);
  const draft = drafts.get(name);
  const nameInput = h("input", { value: draft?.name ?? name, required: true, maxlength: 64 });
  const editor = createEditor(draft?.placement ?? stored, attributes, status);
  const previewInputs = createPreviewInputs();
  const previewResult = h("div.stack.preview", EmptyState("Preview to compare the lists."));
  const [saveError, previewError] = [0, 1].map(() => h("div.field-error", { role: "alert" }));
  const saveStatus = h("span.note", { role: "status" });
  const getDraft = () => ({ name: nameInput.value, placement: editor.getPlacement() });
  const storedPlacement = createEditor(stored, attributes, status).getPlacement();
  let savedJson = JSON.stringify({ name, placement: storedPlacement });
  let previewCount = 0;

  function recordDraft() {
    const current = getDraft();
    if (JSON.stringify(current) === savedJson) drafts.delete(name);
    else drafts.set(name, current);
    saveStatus.textContent = drafts.has(name) ? "Unsaved changes" : "";
    discardButton.hidden = !drafts.has(name);
    previewInputs.updateParameters(current.placement, stored);
  }

  /** Returns an event listener that runs `action`, and shows its error at the named field. */
  const createListener = (action, fallbackElement) => async (event) => {
    event.preventDefault();
    clearErrors(root);
    try {
      await action();
    } catch (error) {
      if (!api.signal.aborted) showError(root, error, fallbackElement);
    }
  };

  async function previewDraft() {
    if (!form.reportValidity()) return;
    const requestNumber = ++previewCount;
    const body = { placement: editor.getPlacement(), ...previewInputs.getRequest() };
    previewResult.classList.add("stale");
    const route = encodePath`v1/placements/${nameInput.value}/preview`;
    const preview = await api.sendJson("POST", route, body);
    if (requestNumber !== previewCount) return;
    setChildren(previewResult, PreviewResult(preview, status.image_hosts));
    previewResult.classList.remove("stale");
  }

  /** Asks before a save overwrites a placement other than the one that this page loaded. */
  async function confirmOverwrite(targetName) {
    const { placements } = await api.get("v1/placements");
    if (!Object.hasOwn(placements, targetName)) return true;
    if (isNew) return confirm(`A placement named “${targetName}” exists. Replace it?`);
    const isUnchanged = JSON.stringify(placements[targetName]) === JSON.stringify(stored);
    return isUnchanged || confirm(`“${name}” has changed since you opened it. Replace it?`);
  }

  async function saveDraft() {
    const current = getDraft();
    if (!(await confirmOverwrite(current.name))) return;
    stored = await api.sendJson("PUT", encodePath`v1/placements/${current.name}`, current.placement);
    savedJson = JSON.stringify(current);
    recordDraft();
    saveStatus.textContent ||= "Saved";
    previewResult.classList.add("stale");
    if (!isNew) return;
    if (drafts.delete(name)) drafts.set(current.name, { ...getDraft(), name: current.name });
    location.replace(buildPageUrl("placement", { name: current.name }));
  }

  async function deletePlacement() {
    const effect = name === "default" ? "Its rules will no longer apply" : "Requests for it will fail";
    if (!confirm(`Delete “${name}”? ${effect}.`)) return;
    await api.sendJson("DELETE", encodePath`v1/placements/${name}`);
    drafts.delete(name);
    location.hash = buildPageUrl("placements");
  }

  function discardDraft() {
    if (!confirm("Discard the unsaved changes?")) return;
    drafts.delete(name);
    reloadPage();
  }

  const discardButton = h("button", { type: "button", onclick: discardDraft }, "Discard");
  const onDelete = createListener(deletePlacement, saveError);
  const oninput = () => {
    recordDraft();
    if (previewCount++) previewResult.classList.add("stale");
  };
  // Enter in an input must not save rules that shoppers then see, so Save is not a submit button.
  const onSave = createListener(() => form.reportValidity() && saveDraft(), saveError);
  const onPreview = createListener(previewDraft, previewError);
  const form = h(
    "form.stack",
    { oninput, onsubmit: onPreview },
    isNew && Field("name", "Name", nameInput, "Letters, digits, _ and -."),
    editor.elements,
    saveError,
    h(
      "div.form-actions",
      h("button.primary", { type: "button", onclick: onSave }, "Save"),
      discardButton,
      saveStatus,
      !isNew && h("button.danger", { type: "button", onclick: onDelete }, "Delete"),
    ),
  );
  const previewForm = h(
    "form.stack",
    { onsubmit: onPreview },
    previewInputs.element,
    h("div.form-actions", h("button.primary", "Preview")),
    previewError,
  );
  const root = h(
    "div.placement",
    Card("Rules", null, form),
    Card("Preview", "Nothing is saved.", previewForm, previewResult),
  );
  recordDraft();
  const note = isNew ? null : ["Requested with ", h("code", `placement=${name}`)];
  return [Heading(name || "New placement", name === "default" ? DEFAULT_NOTE : note), root];
}
