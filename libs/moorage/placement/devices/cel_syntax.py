"""Parses a selector with cel-python, checks its names, and shapes its tree for `cel_evaluation`.

cel-python's grammar has no optional selection, so `a.?b` and `a[?b]` are first spelt as calls. Its trees have a node
for every level of precedence, and dropping those makes an evaluation several times quicker.
"""

import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Any, TypeAlias

from celpy import celtypes
from celpy.celparser import CELParseError, CELParser
from celpy.evaluation import Activation, CELEvalError, Evaluator, base_functions
from lark import Token, Tree

from moorage.placement.devices.cel_functions import FUNCTIONS

# A lark Tree. Once it is shaped, its children may be names and values too.
Node: TypeAlias = Any

OPTIONAL_SELECT = "__optional"
# For each macro, how many variables it binds, by its number of arguments.
MACROS = {
    **{name: {2: 1, 3: 2} for name in ("all", "exists", "exists_one", "existsOne")},
    **{name: {2: 1} for name in ("filter", "sortBy", "optMap", "optFlatMap")},
    "map": {2: 1, 3: 1},
    "transformList": {3: 2, 4: 2},
    "transformMap": {3: 2, 4: 2},
}
MAX_DEPTH = 100
_TYPES = ("bool", "bytes", "double", "int", "list", "map", "null_type", "string", "uint")
_FIELDS = ("driver", "attributes", "capacity", "allowMultipleAllocations")
_PASSING = frozenset(
    {"expr", "conditionalor", "conditionaland", "relation", "addition", "multiplication", "unary", "member", "primary"}
    | {"paren_expr"}
)
_TEXT = (
    r'''[rR](?:""".*?"""|\'\'\'.*?\'\'\'|"[^"]*"|'[^']*')|(?P<quote>"""|\'\'\'|"|')(?:\\.|[^\\])*?(?P=quote)|//[^\n]*'''
)
_PARTS = re.compile(rf"{_TEXT}|\.\s*\?\s*(?P<field>\w+)|(?P<index>\[\s*\?)|\w+|[][]", re.DOTALL)


def parse(expression: str) -> Node:
    """Raises ValueError if it is not valid."""
    try:
        tree = CELParser().parse(_with_calls(expression))
    except CELParseError as error:
        raise ValueError(f"syntax error at line {error.line}, column {error.column}") from None
    return _shaped(tree, frozenset({"device"}), 0)


def _with_calls(expression: str) -> str:
    closers: list[str] = []

    def respell(part: re.Match[str]) -> str:
        if part["field"]:
            return f'.{OPTIONAL_SELECT}("{part["field"]}")'
        if part["index"] or part[0] == "[":
            closers.append(")" if part["index"] else "]")
            return f".{OPTIONAL_SELECT}(" if part["index"] else "["
        return closers.pop() if part[0] == "]" and closers else part[0]

    return _PARTS.sub(respell, expression)


def _bare(tree: Node) -> Node:
    while tree.data in _PASSING and len(tree.children) == 1:
        tree = tree.children[0]
    return tree


def _name(tree: Node) -> str:
    """The identifier that the tree consists of, or ""."""
    tree = _bare(tree)
    return str(tree.children[0]) if tree.data in ("ident", "dot_ident") else ""


def _operands(tree: Node) -> Iterator[Node]:
    """Those of a chain of `||` or of `&&`, from the last to the first."""
    while len(tree.children) == 2:
        tree, last = tree.children
        yield last
    yield tree


def _shaped(tree: Node, scope: frozenset[str], depth: int) -> Node:
    if depth > MAX_DEPTH:
        raise ValueError(f"it is nested more than {MAX_DEPTH} deep")
    tree, depth = _bare(tree), depth + 1
    kind, parts = tree.data, tree.children
    if name := _name(tree):
        return _reference(name, scope)
    if kind == "literal":
        return Tree("constant", [_literal(tree)])
    if kind in ("ident_arg", "dot_ident_arg", "member_dot_arg"):
        return _call(tree, scope, depth)
    if kind == "member_object":
        raise ValueError("a selector cannot make a message")
    if kind == "member_dot":
        if _name(parts[0]) == "device" and parts[1] not in _FIELDS:
            raise ValueError(f"undefined field '{parts[1]}'; a device has {', '.join(_FIELDS)}")
        return Tree("select", [_shaped(parts[0], scope, depth), Tree("constant", [celtypes.StringType(parts[1])])])
    if kind in ("conditionalor", "conditionaland"):
        parts = list(_operands(tree))[::-1]
    elif kind in ("list_lit", "map_lit"):
        parts = parts[0].children if parts else []
    shaped: list[Node] = [each if isinstance(each, Token) else _shaped(each, scope, depth) for each in parts]
    if kind == "list_lit" and all(each.data == "constant" for each in shaped):
        return Tree("constant", [celtypes.ListType(each.children[0] for each in shaped)])
    return Tree("select" if kind == "member_index" else kind, shaped, tree.meta)


def _literal(tree: Node) -> Any:
    # cel-python returns most errors, but raises for an escape far beyond the last code point.
    with suppress(OverflowError):
        if not isinstance(value := Evaluator(tree, Activation()).literal(tree), CELEvalError):
            return value
    raise ValueError(f"the literal {tree.children[0]} is out of range")


def _reference(name: str, scope: frozenset[str]) -> Node:
    if name in scope:
        return Tree("variable", [name])
    if name not in _TYPES:
        raise ValueError(f"undeclared reference to '{name}'")
    return Tree("constant", [base_functions[name]])


def _call(tree: Node, scope: frozenset[str], depth: int) -> Node:
    parts = list(tree.children)
    targets = [parts.pop(0)] if tree.data == "member_dot_arg" else []
    name, arguments = str(parts[0]), parts[1].children if parts[1:] else []
    if targets and (space := _name(targets[0])) and space not in scope:
        name, targets = f"{space}.{name}", []

    def shaped(trees: list[Node], *variables: str) -> list[Node]:
        if not all(variables):
            raise ValueError(f"{name}() needs a variable's name as its first argument")
        return [_shaped(each, scope.union(variables), depth) for each in trees]

    if name == "cel.bind" and len(arguments) == 3:
        variable = _name(arguments[0])
        return Tree("bind", [variable, *shaped(arguments[1:2]), *shaped(arguments[2:], variable)])
    if targets and (count := MACROS.get(name, {}).get(len(arguments))):
        variables = tuple(map(_name, arguments[:count]))
        return Tree("macro", [name, variables, *shaped(targets), *shaped(arguments[count:], *variables)])
    if name == "has":
        if len(arguments) != 1 or _bare(arguments[0]).data != "member_dot":
            raise ValueError("has() needs a field, as in has(a.b)")
        return Tree("has", shaped(arguments)[0].children)
    if name == OPTIONAL_SELECT and len(targets) == len(arguments) == 1:
        return Tree("select_optionally", shaped(targets + arguments))
    if name == "dyn" and len(arguments) == 1:
        return shaped(arguments)[0]
    if name in MACROS or not (name in FUNCTIONS or name in base_functions):
        raise ValueError(f"undeclared reference to '{name}'")
    return Tree("call", [name, *shaped(targets + arguments)])
