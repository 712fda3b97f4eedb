// An icicle chart of a taxonomy profile: one row per level, each category as wide as its share.

import { buildPageUrl } from "./components.js";
import { h } from "./dom.js";
import { formatCategory, formatPercent, getHue } from "./format.js";

const MAX_DEPTH = 4;
const MIN_SHARE = 0.004;

function buildTree(categories) {
  const root = { share: 1, children: new Map() };
  for (const { path, share } of categories) {
    let node = root;
    path.slice(0, MAX_DEPTH).forEach((name, index) => {
      const newNode = { path: path.slice(0, index + 1), share: 0, children: new Map() };
      if (!node.children.has(name)) node.children.set(name, newNode);
      node = node.children.get(name);
      node.share += share;
    });
  }
  return root;
}

function renderRow(parent) {
  const children = [...parent.children.values()].filter(({ share }) => share >= MIN_SHARE);
  const renderBranch = (node) => {
    const category = formatCategory(node.path);
    const title = `${category}: ${formatPercent(node.share)}`;
    const link = h(
      "a",
      { href: buildPageUrl("items", { category }), title, "aria-label": title },
      h("b", node.path.at(-1)),
      h("span", formatPercent(node.share)),
    );
    const share = node.share / parent.share;
    const style = { "--hue": getHue(node.path[0]), "--level": node.path.length, "--share": share };
    return h("div.branch", style, link, renderRow(node));
  };
  return h("div.row", children.sort((a, b) => b.share - a.share).map(renderBranch));
}

export const IcicleChart = (categories) => h("div.icicle", renderRow(buildTree(categories)));
