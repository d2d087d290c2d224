"""Evaluates a selector for one device, on cel-python's evaluator.

That lacks Kubernetes' macros and any limit on cost, so those are added here. As in cel-python, an error is a value,
which `||`, `&&`, `all` and `exists` absorb if another operand decides.
"""

import operator
from collections.abc import Callable, Iterable, Iterator, Mapping, Sized
from fractions import Fraction
from typing import Any

from celpy.celtypes import BoolType, BytesType, DoubleType, IntType, ListType, MapType, StringType
from celpy.evaluation import Activation, CELEvalError, Evaluator

from moorage.events.devices import Device
from moorage.model.devices import Attribute
from moorage.placement.devices.cel_functions import (
    FUNCTIONS,
    QUADRATIC,
    Optional,
    Quantity,
    equal,
    is_in,
    ordering,
    version,
)
from moorage.placement.devices.cel_syntax import MAX_DEPTH, Node

# So many characters cost as much as one item of a list, and so many items as much as one step.
_CHARACTERS, _ITEMS = 16, 8
_ORDERS = {"_<_": operator.lt, "_<=_": operator.le, "_>_": operator.gt, "_>=_": operator.ge}
_LIFTED: dict[type, Callable[[Any], Any]] = {
    bool: BoolType,
    int: IntType,
    float: DoubleType,
    str: StringType,
    bytes: BytesType,
    list: lambda items: ListType(map(_lifted, items)),
    dict: lambda items: MapType({_lifted(key): _lifted(value) for key, value in items.items()}),
}


class TooCostly(Exception):
    """The evaluation has used up its steps."""


def _lifted(value: Any) -> Any:
    return lift(value) if (lift := _LIFTED.get(type(value))) else value


def _strict(function: Callable[..., Any]) -> Callable[..., Any]:
    return lambda *values: function(*map(_checked, values))


def _checked(value: Any) -> Any:
    if isinstance(value, CELEvalError):
        raise value
    return value


def _arithmetic(function: Callable[[Any, Any], Any]) -> Callable[..., Any]:
    """cel-python would let `'a' * 10` repeat the text, and `true + true` be 2."""

    def apply(a: Any, b: Any) -> Any:
        if isinstance(a, BoolType) or (type(a) is not type(b) and isinstance(a, int | float | str | bytes | list)):
            raise TypeError
        if isinstance(a, str | bytes | list) and function is not operator.add:
            raise TypeError
        return function(a, b)

    return _strict(apply)


_OPERATORS = {
    "_==_": _strict(equal),
    "_!=_": _strict(lambda a, b: not equal(a, b)),
    "_in_": _strict(is_in),
    **{name: _strict(ordering(compare)) for name, compare in _ORDERS.items()},
    "_+_": _arithmetic(operator.add),
    "_-_": _arithmetic(operator.sub),
    "_*_": _arithmetic(operator.mul),
    "_/_": _arithmetic(operator.truediv),
    "_%_": _arithmetic(operator.mod),
}
_ACTIVATION = Activation(functions=FUNCTIONS | _OPERATORS)


class _Named(Mapping[str, Any]):
    """A device's attributes or capacities in one domain. It tells `note` each name that is read, or "" for all."""

    def __init__(self, values: Mapping[str, Any], domain: str, driver: str, note: Callable[[str], object]) -> None:
        self._values, self._prefix, self._is_own, self._note = values, f"{domain}/", domain == driver, note

    def __getitem__(self, name: str) -> Any:
        if not isinstance(name, str) or "/" in name:
            raise KeyError(name)
        spellings = (self._prefix + name, str(name)) if self._is_own else (self._prefix + name,)
        for each in spellings:
            self._note(each)
        for each in spellings:
            if (value := self._values.get(each)) is not None:
                return _attribute(value) if isinstance(value, Attribute) else Quantity(Fraction(value, 1000))
        raise KeyError(name)

    def __iter__(self) -> Iterator[str]:
        self._note("")
        own = (name for name in self._values if name.startswith(self._prefix) or (self._is_own and "/" not in name))
        return (StringType(name.rpartition("/")[2]) for name in own)

    def __len__(self) -> int:
        return sum(1 for _ in self)


class _Domains(Mapping[str, _Named]):
    """An unknown domain is an empty map."""

    def __init__(self, values: Mapping[str, Any], driver: str, note: Callable[[str], object]) -> None:
        self._values, self._driver, self._note = values, driver, note

    def __getitem__(self, domain: str) -> _Named:
        return _Named(self._values, domain, self._driver, self._note)

    def __contains__(self, domain: object) -> bool:
        return any(each == domain for each in self)

    def __iter__(self) -> Iterator[str]:
        self._note("")
        return map(StringType, dict.fromkeys(name.rpartition("/")[0] or self._driver for name in self._values))

    def __len__(self) -> int:
        return sum(1 for _ in self)


def _attribute(value: Attribute) -> Any:
    if value.version is not None:
        return version(value.version)
    return next(each for each in (value.integer, value.boolean, value.string) if each is not None)


class Evaluation(Evaluator):
    """Each method with a tree as its argument evaluates the nodes of that name."""

    def __init__(self, tree: Node, driver: str, device: Device, steps: float) -> None:
        super().__init__(tree, _ACTIVATION)
        self.steps_left = steps
        # The names of the attributes that it has looked for. "" stands for all.
        self.read: set[str] = set()
        fields = {
            "driver": driver,
            "allowMultipleAllocations": device.shared,
            "attributes": _Domains(device.attributes, driver, self.read.add),
            "capacity": _Domains({each.name: each.value for each in device.capacity}, driver, len),
        }
        self._scope: dict[str, Any] = {"device": MapType(fields)}

    def result(self) -> bool | str:
        """Whether the device is selected, or else an error. Raises TooCostly."""
        value = self.visit(self.ast)
        if isinstance(value, CELEvalError):
            text = str(value.args[0])
            return "no such overload" if "overload" in text else text
        return bool(value) if isinstance(value, BoolType) else "its result is not a bool"

    def visit(self, tree: Node) -> Any:
        self._spend(1)
        try:
            value = _lifted(getattr(self, tree.data)(tree))
        except CELEvalError as error:
            return error
        except (TypeError, AttributeError):
            return CELEvalError("no such overload")
        except (ValueError, ArithmeticError, LookupError) as error:
            return CELEvalError(str(error))
        except OSError:
            # cel-python opens a time zone's file by its name, and "America" is a folder.
            return CELEvalError("no such time zone")
        except TooCostly:
            raise
        except Exception as error:
            # Tenants write selectors, so no fault in cel-python may stop a service.
            return CELEvalError(f"it cannot be evaluated ({type(error).__name__})")
        is_sized = isinstance(value, str | bytes | list | MapType | Optional) and tree.data != "constant"
        if is_sized and self._weigh(value) > MAX_DEPTH:
            # Comparing or printing it would pass Python's limit on nested calls.
            return CELEvalError(f"a value is nested more than {MAX_DEPTH} deep")
        return value

    def visit_children(self, tree: Node) -> list[Any]:
        """cel-python wraps an operator's left operand in a node that names the operator, and expects a list for it."""
        if tree.data in ("relation", "addition", "multiplication", "unary"):
            return [list(map(self.visit, tree.children[0].children)), self.visit(tree.children[1])]
        return [_checked(self.visit(each)) for each in tree.children]

    def constant(self, tree: Node) -> Any:
        value = tree.children[0]
        self._spend(len(value) / _ITEMS if isinstance(value, list) else 0)
        return value

    def variable(self, tree: Node) -> Any:
        return self._scope[tree.children[0]]

    def list_lit(self, tree: Node) -> Any:
        return self.visit_children(tree)

    def map_lit(self, tree: Node) -> Any:
        values = self.visit_children(tree)
        return MapType(list(zip(values[::2], values[1::2], strict=True)))

    def expr(self, tree: Node) -> Any:
        condition, then, otherwise = tree.children
        return self.visit(then if _truth(self.visit(condition)) else otherwise)

    def conditionalor(self, tree: Node) -> Any:
        return _decided(map(self.visit, tree.children), by=True)

    def conditionaland(self, tree: Node) -> Any:
        return _decided(map(self.visit, tree.children), by=False)

    def select(self, tree: Node) -> Any:
        container, key = self.visit_children(tree)
        found = _looked_up(container, key)
        if isinstance(container, Optional):
            return found
        if not found.values:
            raise CELEvalError(f"no such key: {key}")
        return found.values[0]

    def select_optionally(self, tree: Node) -> Any:
        return _looked_up(*self.visit_children(tree))

    def has(self, tree: Node) -> Any:
        return bool(self.select_optionally(tree).values)

    def call(self, tree: Node) -> Any:
        name, *arguments = tree.children
        values = [_checked(self.visit(each)) for each in arguments]
        if name in QUADRATIC and values:
            sizes = sorted(
                _size(each) for each in (*values, values[0])[: max(len(values), 2)] if isinstance(each, Sized)
            )
            self._spend(sizes[-1] * sizes[-2] / _CHARACTERS if sizes[1:] else 0)
        function: Callable[..., Any] = self.activation.resolve_function(name)
        return function(*values)

    def bind(self, tree: Node) -> Any:
        name, value, body = tree.children
        return self._with({name: self.visit(value)}, body)

    def macro(self, tree: Node) -> Any:
        name, variables, target, *bodies = tree.children
        over = _checked(self.visit(target))
        if name in ("optMap", "optFlatMap"):
            if not over.values:
                return over
            value = _checked(self._with({variables[0]: over.values[0]}, bodies[0]))
            return Optional((value,)) if name == "optMap" else value
        if not isinstance(over, list | Mapping):
            raise TypeError
        pairs = over.items() if isinstance(over, Mapping) else enumerate(over)
        items = pairs if len(variables) == 2 else zip(over)
        scopes: Iterable[dict[str, Any]] = (dict(zip(variables, item, strict=True)) for item in items)
        if name in ("all", "exists"):
            return _decided((self._with(scope, bodies[0]) for scope in scopes), by=name == "exists")
        if name in ("filter", "exists_one", "existsOne") or len(bodies) == 2:
            scopes = [scope for scope in scopes if _truth(self._with(scope, bodies[0]))]
            if len(bodies) == 1:
                return [scope[variables[0]] for scope in scopes] if name == "filter" else len(scopes) == 1
        made = [(scope[variables[0]], _checked(self._with(scope, bodies[-1]))) for scope in scopes]
        if name == "sortBy":
            return [item for item, _ in sorted(made, key=operator.itemgetter(1))]
        return dict(made) if name == "transformMap" else [value for _, value in made]

    def _with(self, variables: dict[str, Any], body: Node) -> Any:
        outer, self._scope = self._scope, self._scope | variables
        value = self.visit(body)
        self._scope = outer
        return value

    def _spend(self, steps: float) -> None:
        self.steps_left -= steps
        if self.steps_left < 0:
            raise TooCostly

    def _weigh(self, value: Any) -> int:
        """Charges for a value's whole size, since a few steps could otherwise double it again and again.

        Returns how deep it is nested.
        """
        left, deepest = [(value, 0)], 0
        while left:
            each, depth = left.pop()
            self._spend((1 + (len(each) / _CHARACTERS if isinstance(each, str | bytes) else 0)) / _ITEMS)
            left += ((part, depth + 1) for part in _parts(each))
            deepest = max(deepest, depth)
        return deepest


def _parts(value: Any) -> Iterable[Any]:
    """What a list, a map or an optional holds."""
    if isinstance(value, MapType):
        return *value.keys(), *value.values()
    return value.values if isinstance(value, Optional) else value if isinstance(value, list) else ()


def _size(value: Sized) -> int:
    """Its length. A list also counts all that its items hold, since comparing two items looks at all of that."""
    size, left = len(value), list(value) if isinstance(value, list) else []
    while left:
        parts = list(_parts(left.pop()))
        size += len(parts)
        left += parts
    return size


def _truth(value: Any) -> bool:
    if not isinstance(_checked(value), BoolType):
        raise TypeError
    return bool(value)


def _decided(values: Iterable[Any], *, by: bool) -> bool:
    """`by` if any value is that. Otherwise the first that is no bool is an error."""
    faults = []
    for value in values:
        if not isinstance(value, BoolType):
            faults.append(value)
        elif bool(value) == by:
            return by
    return _truth(faults[0]) if faults else not by


def _looked_up(container: Any, key: Any) -> Optional:
    if isinstance(container, Optional):
        return _looked_up(container.values[0], key) if container.values else container
    if isinstance(container, list) and isinstance(key, int):
        return Optional(tuple(container[key : int(key) + 1]) if int(key) >= 0 else ())
    if not isinstance(container, Mapping):
        raise TypeError
    try:
        return Optional((_lifted(container[key]),))
    except KeyError:
        return Optional()
