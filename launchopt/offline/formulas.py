"""Arithmetic that users write in sizes and constraints. It can run no code."""

import ast
from collections.abc import Mapping
from functools import lru_cache
from typing import Any

from simpleeval import InvalidExpression, NameNotDefined, SimpleEval

from .formats import Error, Value

_LONGEST = 2000
_FUNCTIONS = dict(min=min, max=max, abs=abs, round_up=lambda n, step: -(-n // step) * step)
_parse = lru_cache(maxsize=256)(SimpleEval.parse)


def evaluate(formula: Value, names: Mapping[str, Any], where: str) -> Any:
    if not isinstance(formula, str):
        return formula
    if len(formula) > _LONGEST:
        raise Error(f"{where}: a formula may have at most {_LONGEST} characters")
    try:
        evaluator = SimpleEval(functions=_FUNCTIONS, names=names, allowed_attrs={})
        return evaluator.eval(formula, _parse(formula))
    except NameNotDefined as error:
        known = ", ".join(names) or "none"
        raise Error(f"{where}: {error.name} is not defined (the names are: {known})") from error
    except (InvalidExpression, SyntaxError, ArithmeticError, TypeError, ValueError) as error:
        raise Error(f"{where}: cannot work out {formula!r}: {error}") from error


def integer(formula: Value, names: Mapping[str, Any], where: str) -> int:
    value = evaluate(formula, names, where)
    if not (isinstance(value, int) or (isinstance(value, float) and value.is_integer())):
        raise Error(f"{where}: {formula!r} gives {value!r}, which is not a whole number")
    return int(value)


def split(text: str) -> list[str]:
    """At the commas that are not within a call."""
    try:
        body = ast.parse(text.strip(), mode="eval").body
    except SyntaxError as error:
        raise ValueError(text) from error
    return list(map(ast.unparse, body.elts if isinstance(body, ast.Tuple) else [body]))
