"""Splits an expression into sqlglot tokens, and rejects those outside the language.

sqlglot's parser accepts some malformed SQL, such as a CASE without THEN or a trailing comma.
Checking each pair of adjacent tokens rejects it, at an exact position.
"""

from typing import ClassVar

from sqlglot.errors import TokenError
from sqlglot.tokenizer_core import Token
from sqlglot.tokenizer_core import TokenType as Type
from sqlglot.tokens import Tokenizer

from models.expressions.errors import ExpressionError, quote_text
from models.expressions.syntax import MAX_NESTING

_WORDS = "AND OR NOT IN IS BETWEEN LIKE ILIKE NULL TRUE FALSE CASE WHEN THEN ELSE END DISTINCT FROM"
_VALUES = {Type.VAR, Type.IDENTIFIER, Type.STRING, Type.NUMBER, Type.NULL, Type.TRUE, Type.FALSE}
_OPERAND_ENDS = _VALUES | {Type.R_PAREN, Type.END}
_OPERAND_STARTS = _VALUES | {Type.L_PAREN, Type.CASE, Type.NOT, Type.DASH, Type.PLUS, Type.DOT}
_NEGATABLE = {Type.IN, Type.BETWEEN, Type.LIKE, Type.ILIKE}
_OPERAND_FOLLOWERS = {
    *(Type.EQ, Type.NEQ, Type.LT, Type.LTE, Type.GT, Type.GTE, Type.IS, *_NEGATABLE),
    *(Type.PLUS, Type.DASH, Type.STAR, Type.SLASH, Type.MOD, Type.AND, Type.OR, Type.NOT),
    *(Type.WHEN, Type.THEN, Type.ELSE, Type.END, Type.R_PAREN, Type.COMMA),
}
_SUCCESSORS = dict.fromkeys(_OPERAND_ENDS, _OPERAND_FOLLOWERS) | {
    Type.VAR: _OPERAND_FOLLOWERS | {Type.L_PAREN, Type.DOT},
    Type.IDENTIFIER: _OPERAND_FOLLOWERS | {Type.DOT},
    Type.DOT: {Type.VAR, Type.IDENTIFIER, Type.NUMBER},
    Type.NOT: _OPERAND_STARTS | _NEGATABLE | {Type.DISTINCT},
    Type.IS: {Type.NOT, Type.NULL, Type.TRUE, Type.FALSE, Type.DISTINCT},
    Type.DISTINCT: {Type.FROM},
    Type.CASE: _OPERAND_STARTS | {Type.WHEN},
    Type.L_PAREN: _OPERAND_STARTS | {Type.R_PAREN},
}
"""By token type, the types that may follow it. The default is `_OPERAND_STARTS`."""


class _Tokenizer(Tokenizer):
    """Reserves only the language's own keywords, so `date` or `show` can name an attribute."""

    KEYWORDS: ClassVar = {
        text: Tokenizer.KEYWORDS[text]
        for text in (*_WORDS.split(), "SELECT", "<=", ">=", "<>", "!=", "==", "||", "::")
    }


def tokenize_expression(text: str) -> list[Token]:
    """Return the tokens of `text`. A parameter is one IDENTIFIER token that starts at its colon."""
    tokenizer = _Tokenizer()
    try:
        tokens = _merge_parameters(tokenizer.tokenize(text), text)
    except TokenError:
        remainder = text[tokenizer.tokens[-1].end + 1 if tokenizer.tokens else 0 :].lstrip()
        position = len(text) - len(remainder) + 1
        detail = f"{quote_text(remainder)} has an unterminated quote or comment"
        raise ExpressionError("syntax error", position, detail) from None
    if not tokens:
        raise ExpressionError("syntax error", 1, "the expression is empty")
    _validate_tokens(tokens, text)
    return tokens


def make_syntax_error(token: Token, text: str) -> ExpressionError:
    detail = f"unexpected {quote_text(text[token.start : token.end + 1])}"
    return ExpressionError("syntax error", token.start + 1, detail)


def make_nesting_error(position: int) -> ExpressionError:
    return ExpressionError("nesting too deep", position, f"the limit is {MAX_NESTING} levels")


def _merge_parameters(tokens: list[Token], text: str) -> list[Token]:
    merged: list[Token] = []
    for token in tokens:
        if (
            merged
            and (colon := merged[-1]).token_type == Type.COLON
            and colon.end + 1 == token.start
            and text[token.start : token.end + 1].isidentifier()
        ):
            name = text[token.start : token.end + 1]
            merged[-1] = Token(Type.IDENTIFIER, name, token.line, token.col, colon.start, token.end)
        else:
            merged.append(token)
    return merged


def _validate_tokens(tokens: list[Token], text: str) -> None:
    for token in tokens:
        if token.token_type == Type.SEMICOLON:
            detail = "write one expression, not statements"
            raise ExpressionError("unsupported ';'", token.start + 1, detail)
        if token.token_type == Type.SELECT:
            detail = "an expression cannot contain a query or a subquery"
            raise ExpressionError("unsupported SELECT", token.start + 1, detail)
    open_tokens: list[Token] = []
    allowed_types = _OPERAND_STARTS
    for token in tokens:
        token_type = token.token_type
        if token_type not in allowed_types or (token_type == Type.NOT and token.text == "!"):
            raise make_syntax_error(token, text)
        allowed_types = _SUCCESSORS.get(token_type, _OPERAND_STARTS)
        if token_type in (Type.L_PAREN, Type.CASE):
            open_tokens.append(token)
            if len(open_tokens) > MAX_NESTING:
                raise make_nesting_error(token.start + 1)
        elif token_type in (Type.R_PAREN, Type.END):
            opening_type = Type.CASE if token_type == Type.END else Type.L_PAREN
            if not open_tokens or open_tokens.pop().token_type != opening_type:
                raise make_syntax_error(token, text)
    if (last := tokens[-1]).token_type not in _OPERAND_ENDS:
        detail = f"expected a value after {quote_text(last.text)}"
        raise ExpressionError("syntax error", last.start + 1, detail)
    if open_tokens:
        detail = "CASE has no END" if open_tokens[-1].token_type == Type.CASE else "unclosed '('"
        raise ExpressionError("syntax error", open_tokens[-1].start + 1, detail)
