"""The functions that Kubernetes adds to CEL: quantities, versions, optionals, strings, lists, sets, URLs and addresses.

They take and return plain Python values, of which cel-python's types are subclasses. A wrong argument raises.
"""

import ipaddress
import json
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from fractions import Fraction
from itertools import islice, pairwise
from typing import Any
from urllib.parse import SplitResult, parse_qs, quote, urlsplit

import re2
from celpy.celtypes import BoolType, StringType

from moorage.model.devices import SEMVER
from moorage.model.quantity import LARGEST, parse_quantity

Function = Callable[..., Any]

_LONGEST_RANGE = 1_000_000
_LOWER = {code: code + 32 for code in range(ord("A"), ord("Z") + 1)}
_UPPER = {lower: upper for upper, lower in _LOWER.items()}
_RE2 = re2.Options()
_RE2.log_errors = False


@dataclass(frozen=True)
class Quantity:
    value: Fraction


@dataclass(frozen=True)
class Version:
    major: int
    minor: int
    patch: int
    # It sorts as the pre-release part does.
    stage: tuple[Any, ...]


@dataclass(frozen=True)
class Optional:
    """It has one value or none."""

    values: tuple[Any, ...] = ()


def version(text: str, normalize: bool = False) -> Version:
    if normalize:
        core, rest = re.findall(r"([^-+]*)(.*)", text.removeprefix("v"))[0]
        numbers = [each.lstrip("0") or "0" for each in core.split(".")]
        text = ".".join(numbers + ["0"] * (3 - len(numbers))) + rest
    if not (found := SEMVER.fullmatch(text)):
        raise ValueError(f"{str(text)[:80]!r} is not a semantic version such as 8.0.0")
    parts = [(0, int(each), "") if each.isdecimal() else (1, 0, each) for each in (found[4] or "").split(".")]
    return Version(int(found[1]), int(found[2]), int(found[3]), (0, *parts) if found[4] else (1,))


def equal(a: Any, b: Any) -> bool:
    """Values of different types are unequal, except that all numbers compare by their value."""
    if _is_number(a) and _is_number(b):
        return _number(a) == _number(b)
    if isinstance(a, list) and isinstance(b, list):
        return len(a) == len(b) and all(map(equal, a, b))
    if isinstance(a, Mapping) and isinstance(b, Mapping):
        return len(a) == len(b) and all(key in b and equal(a[key], b[key]) for key in a)
    if isinstance(a, Optional) and isinstance(b, Optional):
        return equal(list(a.values), list(b.values))
    return type(a) is type(b) and bool(a == b)


def ordering(compare: Callable[[Any, Any], bool]) -> Function:
    def ordered(a: Any, b: Any) -> bool:
        if _is_number(a) and _is_number(b):
            return compare(_number(a), _number(b))
        if type(a) is not type(b) or isinstance(a, Mapping | list | SplitResult):
            raise TypeError
        return compare(a, b)

    return ordered


def is_in(item: Any, container: Any) -> bool:
    if isinstance(container, Mapping):
        return item in container
    return any(equal(item, each) for each in _of(list, container))


def _of(kind: Any, value: Any) -> Any:
    if not isinstance(value, kind):
        raise TypeError
    return value


def _is_number(value: Any) -> bool:
    return isinstance(value, int | float) and not isinstance(value, BoolType)


def _number(value: float) -> float:
    return float(value) if isinstance(value, float) else int(value)


def _succeeds(parse: Function) -> Function:
    def test(text: str, *more: Any) -> bool:
        try:
            parse(_of(str, text), *more)
        except ValueError:
            return False
        return True

    return test


def _quantity(text: str) -> Quantity:
    return Quantity(parse_quantity(_of(str, text)))


def _compare(a: Any, b: Any) -> int:
    first, second = tuple(vars(_of(Quantity | Version, a)).values()), tuple(vars(_of(type(a), b)).values())
    return int(first > second) - int(first < second)


def _amount(value: Any) -> Fraction:
    return value.value if isinstance(value, Quantity) else Fraction(int(_of(int, value)))


def _is_integer(quantity: Quantity) -> bool:
    return quantity.value.denominator == 1 and abs(quantity.value) <= LARGEST


def _as_integer(quantity: Quantity) -> int:
    if not _is_integer(quantity):
        raise ValueError("cannot convert value to integer")
    return int(quantity.value)


def _value(optional: Optional) -> Any:
    if not optional.values:
        raise ValueError("optional.none() dereference")
    return optional.values[0]


def _within(items: Sequence[Any], start: int, stop: int | None = None) -> Any:
    start, stop = int(start), len(items) if stop is None else int(stop)
    if not 0 <= start <= stop <= len(items):
        raise ValueError(f"index out of range: {start} to {stop}")
    return items[start:stop]


def _index_of(items: Any, wanted: Any, start: int = 0) -> int:
    if isinstance(items, str):
        return items.find(wanted, len(_within(items, 0, start)))
    return next((index for index, each in enumerate(items) if equal(each, wanted)), -1)


def _last_index_of(items: Any, wanted: Any, start: int | None = None) -> int:
    if isinstance(items, str):
        return items.rfind(wanted, 0, len(_within(items, 0, start)) + len(wanted))
    return max((index for index, each in enumerate(items) if equal(each, wanted)), default=-1)


def _split(text: str, separator: str, most: int = -1) -> list[str]:
    most = int(most)
    if separator:
        return text.split(separator, most - 1 if most > 0 else -1) if most else []
    return [*text[: most - 1], text[most - 1 :]] if 0 < most < len(text) else list(text) if most else []


def _format(text: str, arguments: list[Any]) -> str:
    left = iter(_of(list, arguments))

    def fill(clause: re.Match[str]) -> str:
        if clause[2] == "%":
            return "%"
        if (value := next(left, left)) is left:
            raise ValueError("format() has too few arguments")
        if clause[2] == "s":
            return str(value).lower() if isinstance(value, BoolType) else str(value)
        return format(_number(value), (clause[1] or "") + clause[2])

    return re.sub(r"%(\.[0-9]{1,2})?([%sdfexXob])", fill, text)


def _pattern(pattern: str) -> Any:
    try:
        return re2.compile(str(_of(str, pattern)), _RE2)
    except re2.error:
        raise ValueError(f"{str(pattern)[:80]!r} is not a regular expression") from None


def _find_all(text: str, pattern: str, most: int = -1) -> list[str]:
    found = _pattern(pattern).finditer(_of(str, text))
    return [each[0] for each in islice(found, None if int(most) < 0 else int(most))]


def _flatten(items: list[Any], depth: int = 1) -> list[Any]:
    parts = (_flatten(each, int(depth) - 1) if isinstance(each, list) and depth else [each] for each in items)
    return [each for part in parts for each in part]


def _range(count: int) -> list[int]:
    if int(count) > _LONGEST_RANGE:
        raise ValueError(f"lists.range() is limited to {_LONGEST_RANGE:,} items")
    return list(range(count))


def _covers(items: list[Any], others: list[Any]) -> bool:
    return all(is_in(each, items) for each in others)


def _url(text: str) -> SplitResult:
    url = urlsplit(str(_of(str, text)))
    if not (url.scheme or text.startswith("/")):
        raise ValueError(f"{str(text)[:80]!r} is not an absolute URL or path")
    return url


def _ip(value: Any) -> Any:
    if isinstance(value, ipaddress.IPv4Interface | ipaddress.IPv6Interface):
        return value.ip
    if isinstance(value, ipaddress.IPv4Address | ipaddress.IPv6Address):
        return value
    address = ipaddress.ip_address(str(_of(str, value)))
    if isinstance(address, ipaddress.IPv6Address) and (address.ipv4_mapped or address.scope_id):
        raise ValueError(f"{address} is IPv4-mapped or has a zone")
    return address


def _cidr(value: Any) -> Any:
    if isinstance(value, str) and "/" not in value:
        raise ValueError(f"{str(value)[:80]!r} has no prefix length")
    return ipaddress.ip_interface(str(value))


def _is_global_unicast(ip: Any) -> bool:
    special = ip.is_unspecified or ip.is_loopback or ip.is_multicast or ip.is_link_local
    return not (special or str(ip) == "255.255.255.255")


def _contains_cidr(outer: Any, inner: Any) -> bool:
    return bool(outer.version == _cidr(inner).version and _cidr(inner).network.subnet_of(outer.network))


# A name with a dot is called just so. The others are called as functions or as methods of their first argument.
FUNCTIONS: dict[str, Function] = {
    "quantity": _quantity,
    "isQuantity": _succeeds(_quantity),
    "sign": lambda a: _compare(a, Quantity(Fraction())),
    "add": lambda a, b: Quantity(a.value + _amount(b)),
    "sub": lambda a, b: Quantity(a.value - _amount(b)),
    "isInteger": _is_integer,
    "asInteger": _as_integer,
    "asApproximateFloat": lambda a: float(a.value),
    "semver": version,
    "isSemver": _succeeds(version),
    "major": lambda a: a.major,
    "minor": lambda a: a.minor,
    "patch": lambda a: a.patch,
    "compareTo": _compare,
    "isGreaterThan": lambda a, b: _compare(a, b) > 0,
    "isLessThan": lambda a, b: _compare(a, b) < 0,
    "optional.of": lambda a: Optional((a,)),
    "optional.ofNonZeroValue": lambda a: Optional((a,) if a else ()),
    "optional.none": Optional,
    "hasValue": lambda a: bool(_of(Optional, a).values),
    "value": _value,
    "or": lambda a, b: a if _of(Optional, a).values else _of(Optional, b),
    "orValue": lambda a, b: next(iter(a.values), b),
    "first": lambda items: Optional(tuple(_of(list, items)[:1])),
    "last": lambda items: Optional(tuple(_of(list, items)[-1:])),
    "string": lambda a: str(a).lower() if isinstance(a, BoolType) else StringType(a),
    "contains": lambda text, part: part in _of(str, text),
    "charAt": lambda text, index: _within(_of(str, text), index)[:1],
    "indexOf": _index_of,
    "lastIndexOf": _last_index_of,
    "lowerAscii": lambda text: text.translate(_LOWER),
    "upperAscii": lambda text: text.translate(_UPPER),
    "replace": lambda text, old, new, most=-1: text.replace(old, new, most),
    "split": _split,
    "substring": lambda text, *bounds: _within(_of(str, text), *bounds),
    "trim": lambda text: text.strip(),
    "join": lambda items, separator="": separator.join(_of(list, items)),
    "format": _format,
    "strings.quote": lambda text: json.dumps(_of(str, text), ensure_ascii=False),
    "matches": lambda text, pattern: _pattern(pattern).search(_of(str, text)) is not None,
    "find": lambda text, pattern: "".join(_find_all(text, pattern, 1)),
    "findAll": _find_all,
    "isSorted": lambda items: all(a <= b for a, b in pairwise(_of(list, items))),
    "sum": lambda items: sum(items[1:], items[0]) if _of(list, items) else 0,
    "min": lambda items: min(_of(list, items)),
    "max": lambda items: max(_of(list, items)),
    "slice": lambda items, start, stop: _within(_of(list, items), start, stop),
    "flatten": _flatten,
    "distinct": lambda items: [each for index, each in enumerate(items) if not is_in(each, items[:index])],
    "reverse": lambda items: items[::-1],
    "sort": lambda items: sorted(_of(list, items)),
    "lists.range": _range,
    "sets.contains": _covers,
    "sets.equivalent": lambda a, b: _covers(a, b) and _covers(b, a),
    "sets.intersects": lambda a, b: any(is_in(each, a) for each in b),
    "url": _url,
    "isURL": _succeeds(_url),
    "getScheme": lambda url: url.scheme,
    "getHost": lambda url: url.netloc.rpartition("@")[2],
    "getHostname": lambda url: url.hostname or "",
    "getPort": lambda url: str(url.port or ""),
    "getEscapedPath": lambda url: quote(url.path, safe="/%$&+,:;=@"),
    "getQuery": lambda url: parse_qs(url.query, keep_blank_values=True),
    "ip": _ip,
    "isIP": _succeeds(_ip),
    "ip.isCanonical": lambda text: str(_ip(text)) == text,
    "family": lambda ip: ip.version,
    "isUnspecified": lambda ip: ip.is_unspecified,
    "isLoopback": lambda ip: ip.is_loopback,
    "isLinkLocalUnicast": lambda ip: ip.is_link_local,
    "isLinkLocalMulticast": lambda ip: ip.is_multicast and bool(re.match(r"224\.0\.0\.|ff.2:", str(ip))),
    "isGlobalUnicast": _is_global_unicast,
    "cidr": _cidr,
    "isCIDR": _succeeds(_cidr),
    "containsIP": lambda cidr, ip: _ip(ip) in cidr.network,
    "containsCIDR": _contains_cidr,
    "masked": lambda cidr: _cidr(cidr.network),
    "prefixLength": lambda cidr: cidr.network.prefixlen,
}
# What these cost, or the size of what they return, grows with the product of their arguments' sizes.
QUADRATIC = frozenset(
    {"replace", "join", "distinct", "matches", "find", "findAll", "sets.contains", "sets.equivalent", "sets.intersects"}
)
