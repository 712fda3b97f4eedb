import { buildPageUrl, EmptyState, Heading, ItemLink, SearchForm } from "../components.js";
import { Table, UserLink } from "../components.js";
import { h } from "../dom.js";
import { formatCount, formatDateTime } from "../format.js";

export const UserLookupForm = () =>
  SearchForm("A user's id", "Look up", "", (id) => {
    if (id) location.hash = buildPageUrl("user", { id });
  });

function renderRow({ user, seen, newest, merged_into }) {
  if (!newest) return [UserLink(user), ["merged into ", UserLink(merged_into)], "", ""];
  const { item, title, time } = newest;
  return [UserLink(user), ItemLink(item, title), formatDateTime(time), formatCount(seen)];
}

const renderLink = (className, text, params, isCurrent = false) =>
  h(`a.${className}`, { href: buildPageUrl("users", params), "aria-current": isCurrent }, text);

export async function renderUsersPage(api, { partition = 0, after }) {
  const page = await api.get("v1/users", { partition, after });
  const partitionLinks = Array.from({ length: page.partitions }, (_, id) =>
    renderLink("chip", `Partition ${id}`, { partition: id }, id === page.partition),
  );
  const nextId = page.partition + 1;
  const nextLink = page.next
    ? renderLink("button", "Next page", { partition, after: page.next })
    : nextId < page.partitions && renderLink("button", "Next partition", { partition: nextId });
  return [
    Heading("Users", "The RocksDB table, partition by partition.", UserLookupForm()),
    h("nav.chips", { "aria-label": "Partitions" }, partitionLinks),
    h(
      "section.card",
      page.users.length
        ? Table(["User", "Newest item", "When.wide-only", "Seen.number"], page.users.map(renderRow))
        : EmptyState("No users here. Replay a file, or ", h("a", { href: "#/try" }, "try it"), "."),
      h("footer", after != null && renderLink("button", "First page", { partition }), nextLink),
    ),
  ];
}
