import { encodePath } from "../api.js";
import { formatAttribute, ItemImage } from "../attributes.js";
import { AsyncContainer, Card, CategoryChip, EmptyState, Heading } from "../components.js";
import { RankedList, Table, Tag, ToggleGroup } from "../components.js";
import { h } from "../dom.js";
import { pluralize } from "../format.js";
import { ItemSearchForm } from "./items.js";

export async function renderItemPage(api, { id = "" }) {
  const route = encodePath`v1/items/${id}`;
  const [item, status] = await Promise.all([api.get(route), api.get("v1/status")]);
  const list = AsyncContainer();
  // The explanation of every neighbor is this item, so it is omitted.
  const renderList = ({ items }) => RankedList(items.map((entry) => ({ ...entry, because: null })));
  // An item has no viewing history.
  const engines = status.engines.filter((name) => name !== "recently_viewed");
  const engineToggle = ToggleGroup("Engine", engines, status.engine, (engine) =>
    list.loadContent(api.get(`${route}/similar`, { engine }).then(renderList)),
  );
  const summary = [
    ["Item ", h("code", id), ` · in the samples of ${pluralize(item.users, "user")} `],
    item.available ? Tag("available", "success") : Tag("withdrawn", "error"),
  ];
  const categories = item.categories.length
    ? h("div.chips", item.categories.map(CategoryChip))
    : EmptyState(item.listed ? "Its entry names no category." : "It has no catalogue entry.");
  const attributeRows = Object.entries(item.attributes).map(([name, value]) => [
    h("bdi", name),
    h("bdi", formatAttribute(value)),
  ]);
  const attributes = attributeRows.length
    ? h("div.height-limited", Table(["Name", "Value"], attributeRows))
    : EmptyState("It has no attributes.");
  const image = ItemImage(item.attributes, status.image_hosts);
  return [
    Heading(item.title || id, summary, ItemSearchForm()),
    h(
      "div.columns",
      Card("Neighbours", "What goes with it.", engineToggle, list),
      h("div.stack", Card("Categories", null, categories), Card("Attributes", null, image, attributes)),
    ),
  ];
}
