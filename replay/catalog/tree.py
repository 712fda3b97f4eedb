"""Reads a category tree from child,parent rows."""

from collections.abc import Sequence
from typing import NamedTuple

from models.catalog.item import CategoryPath
from replay.catalog.categories import normalize_text
from replay.files import column_names as roles
from replay.files.column_names import find_column, format_names, format_roles, match_role
from replay.files.skipped import log_skipped_rows, skip_rows
from replay.files.table import Column, Table, build_id_sql
from replay.files.workspace import FileFormatError, Workspace
from streams.messages.items import MAX_PATH_DEPTH


class Tree(NamedTuple):
    """`paths` maps each node to its path from the root. `item_ids` are the leaves, if items."""

    paths: dict[str, CategoryPath]
    item_ids: list[str]

    def prepend_ancestors(self, path: CategoryPath) -> CategoryPath:
        return self.paths.get(path[0], path[:1]) + path[1:]


def is_tree(names: Sequence[str]) -> bool:
    """A product feed may have a parent column too, but it also has item or category columns."""
    children = match_role(names, roles.CHILD)
    others = {*match_role(names, roles.ITEM), *match_role(names, roles.CATEGORY)}
    others -= {*children, *match_role(names, roles.CHILD_NAME)}
    return bool(children and match_role(names, roles.PARENT)) and not others


def read_tree(workspace: Workspace, table: Table) -> Tree:
    names = table.column_names
    child, parent = find_column(names, roles.CHILD), find_column(names, roles.PARENT)
    name = find_column(names, roles.CHILD_NAME)
    if child is None or parent is None:
        raise FileFormatError(f"needs the columns child and parent, not {format_names(names)}")
    columns = {"item": Column(child), "parent": Column(parent), "name": Column(name, True)}
    table.load_columns(workspace, "tree_nodes", columns)
    skip_rows(workspace, "tree_nodes", "no child", "item IS NULL")
    ids = ", ".join(build_id_sql(workspace, "tree_nodes", column) for column in ("item", "parent"))
    parents: dict[str, str | None] = {}
    labels: dict[str, str] = {}
    query = f"SELECT {ids}, name FROM tree_nodes WHERE skip_reason IS NULL"
    for node, parent_id, label in workspace.fetch_rows(query):
        parent_id = None if parent_id == node else parent_id
        if parents.setdefault(node, parent_id) != parent_id:
            raise FileFormatError(
                f"gives {node!r} two parents, {parents[node]!r} and {parent_id!r}"
            )
        labels[node] = normalize_text(label or node)
    # Databases often mark a root with a parent of 0 or -1.
    for node, parent_id in parents.items():
        if parent_id in ("0", "-1") and parent_id not in parents:
            parents[node] = None
    summary = format_roles(names, {"child": [child], "parent": [parent], "name": [name]})
    workspace.log_message(f"{table.description}; a tree of {len(parents):,} categories; {summary}")
    log_skipped_rows(workspace, "tree_nodes", table.row_unit)
    paths = {n: _find_path(n, parents, labels) for n in [*parents, *filter(None, parents.values())]}
    has_item_leaves = name is None and names[child].lower() == "child"
    return Tree(paths, sorted(parents.keys() - parents.values()) if has_item_leaves else [])


def _find_path(node: str, parents: dict[str, str | None], labels: dict[str, str]) -> CategoryPath:
    path = [node]
    while parent := parents.get(path[-1]):
        if parent in path:
            raise FileFormatError(f"{parent!r} is its own ancestor; a tree can have no cycle")
        if len(path) > MAX_PATH_DEPTH:
            raise FileFormatError(f"{node!r} is more than {MAX_PATH_DEPTH} levels deep")
        path.append(parent)
    return tuple(labels.get(ancestor, ancestor) for ancestor in reversed(path))
