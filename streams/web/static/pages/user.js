import { encodePath } from "../api.js";
import { AsyncContainer, Card, EmptyState, Heading, ItemLink, Meter } from "../components.js";
import { RankedList, StatList, Table, Tag, ToggleGroup, UserLink } from "../components.js";
import { h } from "../dom.js";
import { formatCount, formatDateTime, formatScore } from "../format.js";
import { IcicleChart } from "../icicle.js";
import { UserLookupForm } from "./users.js";

function renderInteractions(interactions, emptyText) {
  if (!interactions.length) return EmptyState(emptyText);
  const rows = interactions.toReversed().map(({ item, title, time, weight, disliked }) => [
    [ItemLink(item, title), disliked && [" ", Tag("disliked", "error")]],
    h("span.timestamp", formatDateTime(time)),
    weight.toLocaleString("en"),
  ]);
  return Table(["Item", "When.wide-only", "Weight.number"], rows);
}

function renderNeighbors({ neighbours: neighbors, examined, users }) {
  if (!neighbors.length) return EmptyState("No other user is near this one.");
  const maxDistance = neighbors.at(-1).distance;
  const renderRow = ({ user, distance }) =>
    [UserLink(user), Meter(distance / maxDistance), formatScore(distance)];
  return [
    h("p.note", `Found by examining ${formatCount(examined)} of ${formatCount(users)} users.`),
    Table(["User", "", "Distance.number"], neighbors.map(renderRow)),
  ];
}

const renderProfile = ({ topics }) =>
  topics.length ? IcicleChart(topics) : EmptyState("None of this user's items has a category.");

export async function renderUserPage(api, { id = "" }) {
  const route = encodePath`v1/users/${id}`;
  let state, status;
  try {
    [state, status] = await Promise.all([api.get(route), api.get("v1/status")]);
  } catch (error) {
    if (error.status !== 404) throw error;
    const mergedInto = error.body.merged_into;
    const message = mergedInto
      ? ["This id was merged into ", UserLink(mergedInto), "."]
      : "There is no record of this user, so they are shown popular items.";
    return [Heading(id, "User", UserLookupForm()), h("section.card", EmptyState(message))];
  }
  const [list, profile, neighbors] = [AsyncContainer(), AsyncContainer(), AsyncContainer()];
  const renderList = ({ items }) => RankedList(items);
  const engineToggle = ToggleGroup("Engine", status.engines, status.engine, (engine) =>
    list.loadContent(api.get(`${route}/recommendations`, { engine }).then(renderList)),
  );
  await Promise.all([
    profile.loadContent(api.get(`${route}/profile`).then(renderProfile)),
    neighbors.loadContent(api.get(`${route}/neighbours`).then(renderNeighbors)),
  ]);
  const { counts, disliked, partition } = state;
  const recent = renderInteractions(state.recent, "Recent items are not kept.");
  const reservoir = renderInteractions(state.reservoir, "No reservoir is kept.");
  const note = `User in partition ${partition} · newest event: ${formatDateTime(state.as_of)}`;
  return [
    Heading(id, note, UserLookupForm()),
    StatList([
      ["Items seen", formatCount(counts.seen)],
      ["In the reservoir", formatCount(counts.reservoir)],
      ["In the sample", formatCount(counts.sampled)],
      ["Ruled out", formatCount(counts.excluded)],
      ["Disliked", formatCount(counts.disliked)],
    ]),
    Card("Taxonomy profile", "Each topic is as wide as its share of their interest.", profile),
    h(
      "div.columns.height-limited",
      h(
        "div.stack",
        Card("Recommendations", `The published list is from ${status.engine}.`, engineToggle, list),
        Card("RDF neighbours", "The users with the nearest profiles.", neighbors),
      ),
      h(
        "div.stack",
        Card("Recent items", "Newest first.", recent),
        Card("Reservoir", "A uniform draw from all they have had.", reservoir),
        disliked.length > 0 && Card("Dislikes", "Never recommended.", renderInteractions(disliked)),
      ),
    ),
  ];
}
