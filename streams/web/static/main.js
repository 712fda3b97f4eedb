// The router: renders the page that the URL fragment names.

import { ApiClient } from "./api.js";
import { Heading } from "./components.js";
import { setChildren } from "./dom.js";
import { renderItemPage } from "./pages/item.js";
import { renderItemsPage } from "./pages/items.js";
import { renderOverviewPage } from "./pages/overview.js";
import { renderPlacementPage } from "./pages/placement.js";
import { renderPlacementsPage } from "./pages/placements.js";
import { renderRdfPage } from "./pages/rdf.js";
import { renderTryPage } from "./pages/try.js";
import { renderUserPage } from "./pages/user.js";
import { renderUsersPage } from "./pages/users.js";

const PAGES = new Map([
  ["/", renderOverviewPage],
  ["/users", renderUsersPage],
  ["/user", renderUserPage],
  ["/items", renderItemsPage],
  ["/item", renderItemPage],
  ["/placements", renderPlacementsPage],
  ["/placement", renderPlacementPage],
  ["/rdf", renderRdfPage],
  ["/try", renderTryPage],
]);
const main = document.querySelector("main");
let abortController;

async function openPage(event) {
  abortController?.abort();
  const { signal } = (abortController = new AbortController());
  const [path, query] = (location.hash.slice(1) || "/").split(/\?(.*)/);
  for (const link of document.querySelectorAll("[data-pages]")) {
    link.ariaCurrent = link.dataset.pages.split(" ").includes(path) ? "page" : null;
  }
  main.ariaBusy = true;
  const renderPage = PAGES.get(path) ?? (async () => Heading("There is no such page"));
  const params = Object.fromEntries(new URLSearchParams(query));
  const content = await renderPage(new ApiClient(signal), params)
    .catch((error) => Heading(error.status === 404 ? "Not found" : "That failed", error.message));
  if (signal.aborted) return;
  setChildren(main, content).ariaBusy = null;
  const title = main.querySelector("h1");
  document.title = `${title.textContent} · Forebay`;
  if (event) {
    scrollTo(0, 0);
    title.focus({ preventScroll: true });
  }
}

addEventListener("hashchange", openPage);
addEventListener("keydown", (event) => {
  const searchInput = main.querySelector("input[type=search]");
  if (event.key === "/" && searchInput && event.target !== searchInput) {
    event.preventDefault();
    searchInput.select();
    searchInput.focus();
  }
});
// Navigation aborts the previous page's requests, which is not an error.
addEventListener("unhandledrejection", (event) => {
  if (event.reason?.name === "AbortError") event.preventDefault();
});
openPage();
