"""CEL selectors: what they mean, what they may cost, and how seldom they run."""

import pytest

from moorage.events.devices import Capacity, Device
from moorage.model.devices import Attribute
from moorage.placement.devices.selectors import Selector

DRIVER = "gpu.example.com"
OWN, MEMORY = f"device.attributes['{DRIVER}']", f"device.capacity['{DRIVER}'].memory"


def gpu(index=0, model="NVIDIA A100"):
    attributes = {
        "uuid": Attribute(string=f"GPU-{index}"),
        "model": Attribute(string=model),
        f"{DRIVER}/cores": Attribute(integer=108),
        "cuda": Attribute(version="8.0.0"),
        "other.io/fast": Attribute(boolean=False),
    }
    return Device(f"gpu-{index}", attributes, (Capacity("memory", 40 * 2**30 * 1000),))


def answer(expression):
    return Selector(expression).test(DRIVER, gpu())


@pytest.mark.parametrize(
    "expression",
    [
        f"device.driver == '{DRIVER}' && !device.allowMultipleAllocations",
        f"{OWN}.cores % 100 == 8 && {OWN}['cores'] > 107.5 && {OWN}.cores != '108'",
        "!device.attributes['other.io'].fast && size(device.attributes['nobody.io']) == 0",
        f"!has({OWN}.fast) && has({OWN}.cores) && 'model' in {OWN} && !('nobody.io' in device.attributes)",
        f"({OWN}.missing || true) && !({OWN}.missing && false) && [1, 0].exists(n, 1 / n == 1)",
        f"{OWN}.?missing.orValue(7) == 7 && {OWN}[?'cores'].hasValue() && {OWN}.?cores.optMap(n, n + 1).value() == 109",
        "'.?a[?' == '.' + '?a[' + '?' // a comment's .?b",
        f"cel.bind(g, {OWN}, cel.bind(n, g.cores, [n, n].all(g, g == n)))",
        f"{MEMORY} == quantity('40960Mi') && {MEMORY}.isGreaterThan(quantity('40G')) && {MEMORY}.isInteger()",
        f"{MEMORY}.sub(quantity('39Gi')).add(1).asInteger() == 1073741825",
        "quantity('500m').asApproximateFloat() == 0.5",
        f"{OWN}.cuda.compareTo(semver('10.0.0')) == -1 && {OWN}.cuda.isGreaterThan(semver('8.0.0-rc.1'))",
        "semver('1.0.0-rc.2').isLessThan(semver('1.0.0-rc.10')) && semver('v01.2', true) == semver('1.2.0+build')",
        "!isSemver('8.0') && !isQuantity('1 GB') && isURL('/a') && !isIP('1.2.3') && !isCIDR('10.0.0.0')",
        f"{OWN}.model.lowerAscii().matches('a[0-9]+$') && {OWN}.model.split(' ')[1].substring(1) == '100'",
        "'a-b'.replace('-', '').upperAscii().indexOf('B') == 1 && ['a', 'b'].join('/') == '%s/%s'.format(['a', 'b'])",
        "'a1b22'.findAll('[0-9]+') == ['1', '22'] && string(true) == 'true' && int('3') == 3 && type(1) == int",
        "[3, 1, 2].filter(n, n > 1).map(n, n * 2).sum() == 10 && [1, 2].exists_one(n, n == 2) && [2, 1].min() == 1",
        f"{OWN}.exists(name, name == 'uuid') && {{'a': 1}}.all(key, n, key == 'a' && n == 1)",
        "sets.contains([1, 2], [2]) && [[2], [1, 2]].flatten().distinct().sort() == lists.range(3).slice(1, 3)",
        "cidr('10.0.0.0/8').containsIP('10.1.1.1') && url('https://a:1/x').getPort() == '1' && ip('::1').isLoopback()",
        " || ".join(["false"] * 900 + ["true"]),
    ],
    ids=lambda text: text[:40],
)
def test_these_hold(expression):
    assert answer(expression) is True
    assert answer(f"!({expression}\n)") is False


@pytest.mark.parametrize(
    ("expression", "error"),
    [
        ("device.driver ==", "CEL compile error: syntax error at line 1"),
        ("devices.driver == 'a'", "CEL compile error: undeclared reference to 'devices'"),
        ("false && shout('a')", "CEL compile error: undeclared reference to 'shout'"),
        ("device.name == 'a'", "CEL compile error: undefined field 'name'"),
        ("!" * 500 + "true", "CEL compile error: it is nested more than 100 deep"),
        (f"'{'a' * 10240}' == ''", "CEL compile error: it is longer than 10 KiB"),
        (r"'\UFFFFFFFF' == ''", "CEL compile error: the literal"),
        ("timestamp('2020-01-01T00:00:00Z').getHours('America') == 1", "CEL runtime error: "),
        (f"{OWN}.missing == 1 && true", "CEL runtime error: no such key: missing"),
        (f"{MEMORY} > quantity('1Gi')", "CEL runtime error: no such overload"),
        (f"{MEMORY}.isLessThan(semver('1.0.0'))", "CEL runtime error: no such overload"),
        ("'a' * 1000 == ''", "CEL runtime error: no such overload"),
        ("quantity('lots').isInteger()", "CEL runtime error: 'lots' is not a quantity"),
        ("'a'.matches('(')", "CEL runtime error: '(' is not a regular expression"),
        (f"{OWN}.model", "CEL runtime error: its result is not a bool"),
    ],
    ids=lambda text: text[:40],
)
def test_these_fail(expression, error):
    assert answer(expression).startswith(error)


def doubled(first, step):
    return f"cel.bind(a, {first}, " + f"cel.bind(a, {step}, " * 40 + "a == a" + ")" * 41


@pytest.mark.parametrize(
    "expression",
    [
        "lists.range(999).all(a, lists.range(999).all(b, a + b >= 0)) || true",
        doubled("'ab'", "a + a"),
        doubled("[1]", "[a, a]"),
        doubled("'aaaa'", "a.replace('a', a)"),
        "cel.bind(same, lists.range(50), lists.range(200).map(n, same + [n]).distinct() != [])",
    ],
    ids=["loops", "text", "lists", "replace", "lists of lists"],
)
def test_one_that_would_run_for_long_or_fill_the_memory_is_stopped(expression):
    assert "cost limit exceeded (100,000 steps for one device)" in answer(expression)


def test_a_value_may_be_nested_no_deeper_than_the_text():
    wrapped = "[" * 60 + "a" + "]" * 60
    assert answer(f"cel.bind(a, 1, cel.bind(a, {wrapped}, a == a))") is True
    deep = "cel.bind(a, 1, " + f"cel.bind(a, {wrapped}, " * 18 + "a == a" + ")" * 19
    assert answer(deep) == "CEL runtime error: a value is nested more than 100 deep"


def test_one_that_is_dear_for_every_device_is_stopped_after_a_few():
    selector = Selector(f"lists.range(5000).all(n, n >= 0) && {OWN}.uuid != ''")
    answers = [selector.test(DRIVER, gpu(index)) for index in range(1000)]
    assert answers[0] is True
    assert "its steps for all devices" in answers[-1]
    assert selector.evaluations < 20


def test_devices_that_differ_only_in_what_it_does_not_read_share_an_evaluation():
    selector = Selector(f"{OWN}.model == 'A' || ({OWN}.model == 'B' && {OWN}.cores > 200)")
    assert [selector.test(DRIVER, gpu(index, "ABC"[index % 3])) for index in range(300)] == [True, False, False] * 100
    assert selector.evaluations <= 4


@pytest.mark.parametrize("expression", [f"{OWN}.uuid == 'GPU-2'", f"{OWN}.exists(name, {OWN}[name] == 'GPU-2')"])
def test_devices_that_it_can_tell_apart_do_not(expression):
    selector = Selector(expression)
    assert [selector.test(DRIVER, gpu(index)) for index in range(4)] == [False, False, True, False]


@pytest.mark.parametrize("fault", [AssertionError, NotImplementedError, RecursionError])
def test_any_exception_from_the_library_is_the_selectors_error(fault, monkeypatch):
    def fail(self, tree):
        raise fault

    monkeypatch.setattr("celpy.evaluation.Evaluator.addition", fail)
    assert f"it cannot be evaluated ({fault.__name__})" in answer("1 + 1 == 2")
