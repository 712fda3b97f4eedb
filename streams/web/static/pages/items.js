import { CategoryNav } from "../category_nav.js";
import { buildPageUrl, CategoryChip, EmptyState, Heading, ItemLink } from "../components.js";
import { SearchForm, Table, Tag } from "../components.js";
import { h } from "../dom.js";
import { formatCount } from "../format.js";

const MAX_ROWS = 50;
const COLUMNS = ["Title", "Id.wide-only", "Categories.wide-only", "In samples.number"];

export const ItemSearchForm = (q, category) =>
  SearchForm("A title or an id", "Search", q, (text) => {
    location.hash = buildPageUrl("items", { q: text, category });
  });

const renderRow = ({ item, title, categories, available, users }) => [
  [ItemLink(item, title), !available && [" ", Tag("withdrawn", "error")]],
  h("code", item),
  h("div.chips", categories.slice(0, 3).map(CategoryChip)),
  formatCount(users),
];

export async function renderItemsPage(api, { q, category }) {
  const [{ items }, categoryNode] = await Promise.all([
    api.get("v1/items", { q, category, n: MAX_ROWS }),
    api.get("v1/categories", { category }),
  ]);
  const emptyText = q ? `No title or id matches “${q}”.` : "There are no items yet.";
  const getControl = (category) => ["a", { href: buildPageUrl("items", { q, category }) }];
  const note = q ? "Best matches first." : "Most popular lately.";
  const footer = h("footer.note", `The first ${MAX_ROWS}. Search to find others.`);
  return [
    Heading("Items", note, ItemSearchForm(q, category)),
    CategoryNav(categoryNode, getControl),
    h(
      "section.card",
      items.length ? Table(COLUMNS, items.map(renderRow)) : EmptyState(emptyText),
      items.length === MAX_ROWS && footer,
    ),
  ];
}
