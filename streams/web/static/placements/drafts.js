// Unsaved edits, by placement name. They survive navigation within the view, but not an unload.

/** The key of a placement that has no stored name yet. */
export const NEW_PLACEMENT_KEY = "";

/** Each value is `{name, placement}`. */
export const drafts = new Map();

addEventListener("beforeunload", (event) => {
  if (drafts.size) event.preventDefault();
});
