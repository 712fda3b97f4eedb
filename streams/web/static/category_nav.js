// Navigation of the category tree, for the item table and the demo shop.

import { h } from "./dom.js";
import { formatCategory, getHue } from "./format.js";

/** `getControl(category)` returns the tag name and attributes of the element that selects it. */
export function CategoryNav({ category, children }, getControl) {
  if (!category.length && !children.length) return null;
  const renderChip = (path, className, isCurrent = false) => {
    const [tagName, attributes] = getControl(formatCategory(path));
    const chipAttributes = { ...attributes, "--hue": getHue(path[0]), "aria-current": isCurrent };
    return h(`${tagName}.chip.${className}`, chipAttributes, path.at(-1) ?? "Everything");
  };
  const breadcrumbs = [[], ...category.map((_, index) => category.slice(0, index + 1))];
  return h(
    "nav.chips",
    { "aria-label": "Categories" },
    breadcrumbs.map((path) => renderChip(path, "breadcrumb", path.length === category.length)),
    children.map((name) => renderChip([...category, name], "tinted")),
  );
}
