"""Validates a query and its placement, and combines them into the rules of its lists."""

from collections.abc import Mapping
from typing import Literal, NamedTuple

from msgspec.structs import replace

from models.catalog.catalog import Catalog
from models.config import MAX_LIST_SIZE, EngineConfig
from models.errors import ForebayError
from models.expressions.errors import ExpressionError
from models.expressions.expression import BoundExpression, ResultType, parse_expression
from models.placement import (
    CATEGORY_CAP_KEY,
    DEFAULT_PLACEMENT,
    MAX_CANDIDATES,
    MAX_CATEGORIES,
    Placement,
    RuleError,
)
from models.query import Query
from models.rules.placement_registry import PlacementRegistry

_RESULT_TYPES: dict[str, ResultType] = {"filter": "boolean", "boost": "number"}


class ListSettings(NamedTuple):
    engine: str
    list_size: int
    diversity: float
    block_size: int
    """Diversity orders this many items at a time, so that pages agree with one another."""


class ExpressionRule(NamedTuple):
    name: Literal["default_filter", "filter", "boost"]
    text: str
    expression: BoundExpression
    has_parameters: bool


def resolve_settings(query: Query, placement: Placement, config: EngineConfig) -> ListSettings:
    """A value in `query` overrides that in `placement`, which overrides that in `config`."""
    default_size = block_size = placement.n or config.list_size
    if (candidate_ids := query.candidate_ids) is not None:
        _require_max_count("candidate", len(candidate_ids), MAX_CANDIDATES)
        default_size = placement.n or len(set(candidate_ids)) or 1
    _require_max_count("category", len(query.categories), MAX_CATEGORIES)
    list_size = default_size if query.list_size is None else query.list_size
    diversity = placement.diversity
    if diversity is None:
        diversity, block_size = config.diversity, list_size
    if query.diversity is not None:
        diversity = query.diversity
    if not 1 <= list_size <= MAX_LIST_SIZE:
        raise ForebayError(f"list_size must be from 1 to {MAX_LIST_SIZE}, not {list_size}")
    if not 0 <= diversity <= 1:
        raise ForebayError(f"diversity must be from 0 to 1, not {diversity}")
    if not 0 <= query.offset <= MAX_LIST_SIZE - list_size:
        message = f"offset must be from 0 to {MAX_LIST_SIZE} minus n ({list_size})"
        raise RuleError("offset", f"{message}, not {query.offset}")
    engine = query.engine or placement.engine or config.engine
    return ListSettings(engine, list_size, diversity, block_size)


def resolve_placement(query: Query, registry: PlacementRegistry, config: EngineConfig) -> Placement:
    """Return the placement of `query` with its effective settings. `filter` is unchanged."""
    placement = registry.get_query_placement(query)
    settings = resolve_settings(query, placement, config)
    return replace(
        placement,
        engine=settings.engine,
        n=settings.list_size,
        diversity=settings.diversity,
        boost=query.boost or placement.boost,
        category=tuple(query.categories) or placement.category,
        fields=tuple(dict.fromkeys(map(str.lower, placement.fields))),
    )


def bind_filters(
    query: Query, registry: PlacementRegistry, catalog: Catalog
) -> tuple[ExpressionRule, ...]:
    """Return the filters of the default placement, the query's placement and the query."""
    placement, default = registry.get_query_placement(query), registry.get_default_placement(query)
    is_draft, parameters, rules = isinstance(query.placement, Placement), query.parameters, []
    if default.filter and default is not placement:
        rule = _bind_rule("filter", default.filter, catalog, parameters, strict=False)
        rules.append(rule._replace(name="default_filter"))
    if placement.filter:
        rules.append(_bind_rule("filter", placement.filter, catalog, parameters, strict=is_draft))
    if query.filter:
        rules.append(_bind_rule("filter", query.filter, catalog, parameters, strict=True))
    return tuple(rules)


def bind_boost(query: Query, placement: Placement, catalog: Catalog) -> ExpressionRule | None:
    if not (text := query.boost or placement.boost):
        return None
    strict = bool(query.boost) or isinstance(query.placement, Placement)
    return _bind_rule("boost", text, catalog, query.parameters, strict)


def validate_syntax(placement: Placement) -> None:
    for field, text in (("filter", placement.filter), ("boost", placement.boost)):
        try:
            if text:
                parse_expression(text)
        except ExpressionError as error:
            raise _convert_error(field, error) from error


def validate_parameter_use(name: str, placement: Placement) -> None:
    """Raise `RuleError` if published lists would need a parameter. The syntax must be valid."""
    if not (placement.publish or name == DEFAULT_PLACEMENT):
        return
    for field, text in (("filter", placement.filter), ("boost", placement.boost)):
        if text and (parameter_names := parse_expression(text).parameter_names):
            message = f"the {field} of a published or default placement cannot have a parameter"
            raise RuleError(field, f"{message}: :{min(parameter_names)} has no value")


def validate_placement(name: str, placement: Placement, catalog: Catalog) -> None:
    """Raise `RuleError` unless the expressions and attribute names are valid for `catalog`."""
    for field, text in (("filter", placement.filter), ("boost", placement.boost)):
        if not text:
            continue
        try:
            expression = parse_expression(text)
            expression.validate(catalog, _RESULT_TYPES[field])
        except ExpressionError as error:
            raise _convert_error(field, error) from error
    validate_parameter_use(name, placement)
    capped_names = [key for key in placement.max_per if key.lower() != CATEGORY_CAP_KEY]
    for field, names in (("max_per", capped_names), ("fields", list(placement.fields))):
        for attribute in names:
            if catalog.attributes.get_type(attribute.lower()) is None:
                raise RuleError(field, f"unknown attribute {attribute!r} in {field}")


def _bind_rule(
    field: Literal["filter", "boost"],
    text: str,
    catalog: Catalog,
    parameters: Mapping[str, str],
    strict: bool,
) -> ExpressionRule:
    try:
        expression = parse_expression(text)
        bound = expression.bind(catalog, parameters, _RESULT_TYPES[field], strict)
    except ExpressionError as error:
        raise _convert_error(field, error) from error
    return ExpressionRule(field, text, bound, bool(expression.parameter_names))


def _convert_error(field: str, error: ExpressionError) -> RuleError:
    parameter = f"param.{error.parameter_name}" if error.parameter_name else field
    return RuleError(parameter, f"invalid {field}: {error}", error.position)


def _require_max_count(parameter: str, count: int, max_count: int) -> None:
    if count > max_count:
        raise RuleError(parameter, f"{parameter} has {count} values, and the limit is {max_count}")
