import { CategoryNav } from "../category_nav.js";
import { AsyncContainer, Card, EmptyState, Heading, RankedList } from "../components.js";
import { SearchForm, UserLink } from "../components.js";
import { DemoUser } from "../demo_user.js";
import { h, setChildren } from "../dom.js";
import { formatCategory, formatSeconds, getHue } from "../format.js";

const MAX_TILES = 18;
const MESSAGES = { view: "Viewed", cart: "In the cart", purchase: "Bought", dislike: "Disliked" };
const BUTTON_LABELS = { cart: "Cart", purchase: "Buy", dislike: "Dislike" };

/** Shows `list` in `container`, animating each row from its previous position. */
function replaceList(container, list) {
  const getRows = () => [...container.querySelectorAll("li")];
  const previousTops = new Map(getRows().map((row) => [row.dataset.item, row.offsetTop]));
  const hadFocus = container.contains(document.activeElement);
  setChildren(container, list);
  if (hadFocus) container.querySelector("button")?.focus({ preventScroll: true });
  if (!previousTops.size || matchMedia("(prefers-reduced-motion)").matches) return;
  for (const row of getRows()) {
    const top = previousTops.get(row.dataset.item);
    const from = top == null ? { opacity: 0 } : { translate: `0 ${top - row.offsetTop}px` };
    row.animate([from, { opacity: 1, translate: "0 0" }], { duration: 450, easing: "ease-out" });
  }
}

/** Orders `items` round-robin by category at `depth`, so that no one category fills the grid. */
function interleaveCategories(items, depth) {
  const counts = new Map();
  const assignRank = ({ categories }) => {
    const category = formatCategory(categories[0]?.slice(0, depth + 1) ?? []);
    return counts.set(category, (counts.get(category) ?? 0) + 1).get(category);
  };
  const ranks = new Map(items.map((item) => [item, assignRank(item)]));
  return items.toSorted((a, b) => ranks.get(a) - ranks.get(b));
}

function renderTile({ item, title, categories }, onAction) {
  const [name, path = []] = [title || item, ...categories];
  const renderButton = ([type, text]) => {
    const onclick = () => onAction(type, item, name);
    return h("button", { "aria-label": `${text}: ${name}`, onclick }, text);
  };
  const viewButton = h(
    "button.view-button",
    { "aria-label": `View: ${name}`, onclick: () => onAction("view", item, name) },
    h("span.item-category", path.slice(0, 2).join(" › ")),
    h("b", name),
  );
  const actions = h("div.actions", Object.entries(BUTTON_LABELS).map(renderButton));
  return h("li.item-tile", { "--hue": getHue(path[0]) }, viewButton, actions);
}

export async function renderTryPage(api) {
  const user = new DemoUser(api);
  const [shop, list] = [AsyncContainer(), h("div")];
  const status = h("p.event-status", { role: "status" }, "Click a product, and watch this list.");
  const renderViewLink = (item, title) =>
    h("button.link", { onclick: () => onAction("view", item, title || item) }, title || item);

  // Events are sent sequentially, so that each list is known to reflect its own event.
  let queue = Promise.resolve();
  function enqueueEvent(event, message) {
    queue = queue
      .then(() => user.sendEvent(event))
      .then(({ list: { items }, seconds }) => {
        replaceList(list, RankedList(items, renderViewLink));
        setChildren(status, message, ` Through Kafka and back in ${formatSeconds(seconds)}.`);
      })
      .catch((error) => setChildren(status, error.message));
  }
  const onAction = (type, item, name) =>
    enqueueEvent({ item, type }, [MESSAGES[type], ": ", h("b", name), "."]);

  let filter = {};
  async function renderShop() {
    const [{ items }, categoryNode] = await Promise.all([
      api.get("v1/items", { ...filter, n: 100 }),
      api.get("v1/categories", { category: filter.category }),
    ]);
    const message = filter.q ? "Nothing matches." : "The shop is empty. Send a catalogue or events.";
    const ordered = filter.q ? items : interleaveCategories(items, categoryNode.category.length);
    const tiles = ordered.slice(0, MAX_TILES).map((item) => renderTile(item, onAction));
    const getControl = (category) => ["button", { onclick: () => selectCategory(category) }];
    return [
      CategoryNav(categoryNode, getControl),
      tiles.length ? h("ul.item-grid", tiles) : EmptyState(message),
    ];
  }
  function updateFilter(changes) {
    filter = { ...filter, ...changes };
    return shop.loadContent(renderShop());
  }
  async function selectCategory(category) {
    await updateFilter({ category });
    shop.querySelector("[aria-current]")?.focus({ preventScroll: true });
  }

  const [initialList] = await Promise.all([user.fetchList(), updateFilter({})]);
  replaceList(list, RankedList(initialList.items, renderViewLink));
  const onclick = () => enqueueEvent({ type: "forget" }, "Forgotten.");
  const forgetButton = h("button", { onclick }, "Forget me");
  const note = ["You are ", UserLink(user.id), ". Your clicks go into the real model."];
  const searchForm = SearchForm("Search the shop", "Search", "", (q) => updateFilter({ q }));
  return [
    Heading("Try it", note, h("div.toolbar", searchForm, forgetButton)),
    h("div.demo", shop, Card("Your list", null, status, list)),
  ];
}
