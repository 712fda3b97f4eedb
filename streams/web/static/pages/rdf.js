import { Card, EmptyState, Heading, Meter, StatList, Table, UserLink } from "../components.js";
import { h } from "../dom.js";
import { formatBytes, formatCount, formatPercent, formatScore } from "../format.js";

const SEARCH_DESCRIPTIONS = {
  topics:
    "Every topic serves as a reference. Together they bound each user's distance from below, " +
    "so few users are examined and the neighbours are still exactly those of a full scan.",
  published:
    "As published: a user is examined only if their distance from every reference user is " +
    "within ϑ of the searching user's own.",
  scan: "A full scan: every user is examined, and nothing is filtered.",
};

function renderReferenceUsers({ search, reference_users: users, theta }) {
  if (search !== "published") {
    const flag = h("code", "--user-search published");
    return h("p", "This search needs no reference users and no ϑ. The paper's does: ", flag, ".");
  }
  if (!users.length) return EmptyState("They are chosen once there are users with a profile.");
  const renderUser = (user) => (user ? UserLink(user) : "since changed or gone");
  const rows = users.map(({ user, theta }) => [renderUser(user), formatScore(theta)]);
  return [
    h("p.note", `ϑ is ${formatPercent(theta)} of the distance from each to the farthest user.`),
    Table(["Reference user", "ϑ.number"], rows),
  ];
}

export async function renderRdfPage(api) {
  const index = await api.get("v1/rdf");
  const share = index.examined_share || null;
  const percent = formatPercent(share);
  const note = index.users ? "No search has run yet: open a user." : "No user has a profile yet.";
  const examined = share
    ? [Meter(share), h("p.note", `A search examines ${percent} of the users, on average.`)]
    : EmptyState(note);
  return [
    Heading("RDF index", "Relative distance filtering finds the users with the nearest profiles."),
    StatList([
      ["Users with a profile", formatCount(index.users), `${formatCount(index.waiting)} waiting`],
      ["Topics", formatCount(index.topics), !index.topics && "send a catalogue with categories"],
      ["Share examined", percent, "in this worker's searches"],
      ["Size", formatBytes(index.bytes)],
    ]),
    h(
      "div.columns",
      Card(`Search: ${index.search}`, null, h("p", SEARCH_DESCRIPTIONS[index.search]), examined),
      Card("Reference users", null, renderReferenceUsers(index)),
    ),
  ];
}
