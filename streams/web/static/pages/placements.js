import { buildPageUrl, Heading, Table, Tag } from "../components.js";
import { h } from "../dom.js";
import { pluralize } from "../format.js";
import { drafts, NEW_PLACEMENT_KEY } from "../placements/drafts.js";

function renderRow([name, { engine, filter, boost, max_per, pins, explore, publish, category }]) {
  const rules = [
    filter && ["filter", filter],
    boost && ["boost", boost],
    category && ["category", category.join(", ")],
    ...Object.entries(max_per ?? {}).map(([key, count]) => ["cap", `${count} per ${key}`]),
    pins && ["pin", pluralize(pins.length, "item")],
    explore && ["explore", `${explore}`],
  ].filter(Boolean);
  return [
    [
      h("a", { href: buildPageUrl("placement", { name }) }, h("bdi", name)),
      publish && [" ", Tag("published", "success")],
      drafts.has(name) && [" ", Tag("unsaved", "warning")],
    ],
    engine ?? "default",
    rules.map(([rule, text]) => h("div.rule", Tag(rule), " ", h("code", text))),
  ];
}

export async function renderPlacementsPage(api) {
  const { placements } = await api.get("v1/placements");
  const rows = Object.entries({ default: {}, ...placements }).map(renderRow);
  const linkText = drafts.has(NEW_PLACEMENT_KEY) ? "Continue the new placement" : "New placement";
  const createLink = h("a.button", { href: buildPageUrl("placement") }, linkText);
  return [
    Heading("Placements", "The settings and rules of each kind of list.", createLink),
    h("section.card", Table(["Name", "Engine.wide-only", "Rules"], rows)),
  ];
}
