"""Keeps the attributes that a placement does not list from callers other than the admin."""

import re

from models.expressions.expression import parse_expression
from models.placement import Placement, RuleError
from streams.serving.caller import Caller, Role
from streams.serving.errors import ApiError
from streams.serving.list_options import ListOptions

_SUGGESTION_PATTERN = re.compile(r"[:;] did you mean .*", re.DOTALL)


def require_permitted_options(options: ListOptions, caller: Caller) -> None:
    """A page that could write an expression could find any attribute's value by bisection.

    Call it before forwarding: a 403 from the owner is reported as a mismatch of settings.
    """
    if caller.role is Role.PAGE and (options.filter or options.boost):
        name = "filter" if options.filter else "boost"
        message = f"a user token may not send `{name}`; store it in a placement, and name that"
        raise ApiError(403, message, name)


def must_hide_scores(placement: Placement, caller: Caller) -> bool:
    """Return whether a boosted score, divided by the plain one, would reveal an attribute."""
    if caller.role is not Role.PAGE or not placement.boost:
        return False
    return not parse_expression(placement.boost).attribute_names <= set(placement.fields)


def redact_rule_error(error: RuleError, caller: Caller) -> RuleError:
    """Return `error` without the similar attribute name that it suggests, unless for the admin."""
    if caller.role is Role.ADMIN:
        return error
    return RuleError(error.parameter, _SUGGESTION_PATTERN.sub("", str(error)), error.position)
