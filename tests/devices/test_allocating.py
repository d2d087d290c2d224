"""The rules of allocation that the oracle's cases do not have, and what `explain` says."""

import gc
from weakref import ref

import pytest
from msgspec.structs import replace

from moorage.events.records import put
from moorage.events.shape import derive
from moorage.placement.devices import allocator
from moorage.placement.devices.selectors import selector_for
from tests.claims.objects import (
    API,
    DRIVER,
    FINALIZER,
    allocation,
    asking,
    claim,
    consumer,
    device_class,
    gpu,
    making,
    slice_of,
    template,
    using,
    wanting,
)
from tests.placement.bench import Bench
from tests.simulator.support import GPU, manifest, node, pod

OWN = f"device.attributes['{DRIVER}']"


def bench_of(spec, *slices, more=()):
    nodes = [node(name) for name in dict.fromkeys(each["spec"].get("nodeName", "n") for each in slices)]
    return Bench(*nodes, *slices, device_class(), template("t", spec), pod("x", spec=making("t")), *more)


def chosen(bench, name="x"):
    return {e.name: [one.device for one in e.devices] for e in bench.explain(name).nodes if e.feasible}


def details(bench):
    return list(bench.explain().nodes[0].details)


def holder(name, at, *indexes, priority=None, finalizers=(FINALIZER,), spec=None):
    status = {"allocation": allocation(at, *indexes), "reservedFor": [consumer(name, name)]}
    held = claim(f"of-{name}", status=status, meta={"finalizers": list(finalizers)})
    return held, pod(name, 0, on=at, priority=priority, spec=using(f"of-{name}") | (spec or {}))


def requesting(gpus):
    return pod("x", spec={"containers": [{"name": "main", "resources": {"requests": {GPU: gpus}}}]})


def part(name, devices, *, of=2, generation=1):
    made = slice_of("n", devices, spec={"pool": {"name": "n", "generation": generation, "resourceSliceCount": of}})
    made["metadata"]["name"] = name
    return made


def test_only_the_newest_generation_of_a_pool_counts_and_only_once_it_is_complete():
    bench = bench_of(asking(), part("old", [gpu(0)], of=1), part("a", [gpu(1)], generation=2))
    assert details(bench)[-1] == f"the pool n of {DRIVER} is incomplete: it has 1 of 2 ResourceSlices"
    bench.see(part("b", [gpu(2)], generation=2))
    assert chosen(bench) == {"n": ["gpu-1"]}


def test_a_pool_that_repeats_a_name_is_passed_over():
    bench = bench_of(asking(), part("a", [gpu(0)]), part("b", [gpu(0)]))
    assert details(bench)[-1] == f"the pool n of {DRIVER} is invalid: it has two devices named gpu-0"


def test_counters_may_be_in_a_slice_of_their_own():
    cuts = [gpu(i) | {"consumesCounters": [{"counterSet": "s", "counters": {"c": {"value": 2}}}]} for i in range(3)]
    counters = part("a", [])
    counters["spec"]["sharedCounters"] = [{"name": "s", "counters": {"c": {"value": 4}}}]
    bench = bench_of(asking(wanting(2)), counters, part("b", cuts))
    assert chosen(bench) == {"n": ["gpu-0", "gpu-1"]}
    bench.see(*holder("h", "n", 2))
    assert chosen(bench) == {}


def test_each_device_may_have_its_own_nodes():
    devices = [gpu(0) | {"nodeName": "a"}, gpu(1) | {"allNodes": True}]
    fabric = slice_of("n", devices, spec={"nodeName": None, "perDeviceNodeSelection": True})
    bench = bench_of(asking(wanting(2)), fabric, more=[node("a")])
    assert chosen(bench) == {"a": ["gpu-0", "gpu-1"]}


def test_a_device_follows_the_labels_of_nodes():
    term = {"matchExpressions": [{"key": "rack", "operator": "Exists"}]}
    bench = bench_of(asking(), slice_of("n", 1, spec={"nodeName": None, "nodeSelector": {"nodeSelectorTerms": [term]}}))
    bench.refuse()
    bench.see(node("n", labels={"rack": "1"}))
    assert not bench.refused()
    assert bench.feasible() == {"n"}


@pytest.mark.parametrize(
    ("policy", "asked", "taken"),
    [
        ({}, None, 40),
        ({}, "7", 7),
        ({"default": 4}, None, 4),
        ({"default": 4, "validValues": [4, 10]}, "5", 10),
        ({"default": 4, "validValues": [4, 10]}, "11", None),
        ({"default": 4, "validRange": {"min": 4, "step": 3}}, "1", 4),
        ({"default": 4, "validRange": {"min": 4, "step": 3}}, "8", 10),
        ({"default": 4, "validRange": {"min": 4, "step": 3, "max": 9}}, "8", None),
        ({}, "41", None),
    ],
)
def test_a_share_is_rounded_by_the_devices_policy(policy, asked, taken):
    device = gpu(0, shared=True) | {"capacity": {"memory": {"value": 40, "requestPolicy": policy}}}
    bench = bench_of(asking(wanting(memory=asked)), slice_of("n", [device]))
    bench.placer.cluster.sync()
    choices = bench.placer.occupant(bench.state.pods["x"].shape, "n").devices
    assert [each.devices[0].consumed for each in choices] == ([(("memory", taken * 1000),)] if taken else [])


def test_admin_access_takes_a_device_in_use_but_needs_the_namespaces_label():
    bench = bench_of(asking(wanting() | {"adminAccess": True}), slice_of("n", 1), more=holder("h", "n", 0))
    assert "adminAccess needs the label resource.kubernetes.io/admin-access" in bench.refuse()
    bench.see(manifest("v1", "Namespace", "default", labels={"resource.kubernetes.io/admin-access": "true"}))
    assert not bench.refused()
    assert chosen(bench) == {"n": ["gpu-0"]}


def test_an_earlier_alternative_outscores_packing():
    spec = asking(wanting(1, f"{OWN}.model == 'new'"), wanting())
    bench = bench_of(spec, slice_of("a", [gpu(0, model="old")]), slice_of("b", [gpu(i, model="new") for i in range(8)]))
    assert bench.scores("DynamicResources") == {"a": 174, "b": 200}
    assert bench.explain().nodes[0].name == "b"


def test_an_extended_resource_comes_from_the_node_if_it_lists_it_and_otherwise_from_the_class():
    nodes = node("plugin", gpus=2), node("small", gpus=1), node("dra"), node("none")
    bench = Bench(*nodes, slice_of("dra", 2), slice_of("small", 2), requesting(2))
    assert bench.feasible() == {"plugin"}
    bench.see(device_class(extendedResourceName=GPU))
    assert chosen(bench) == {"plugin": [], "dra": ["gpu-0", "gpu-1"]}
    bench.delete(device_class())
    assert bench.feasible() == {"plugin"}


@pytest.mark.parametrize("last", ["class", "slice", "release"])
def test_a_refusal_lasts_until_the_device_can_be_had(last):
    held, user = holder("h", "n", 0)
    parts = {"class": device_class(extendedResourceName=GPU), "slice": slice_of("n", 1)}
    others = [each for name, each in parts.items() if name != last] + ([held, user] if last == "release" else [])
    bench = Bench(node("n"), *others, requesting(1))
    bench.refuse()
    bench.see(claim("for-another", meta={"annotations": {"resource.kubernetes.io/pod-claim-name": "gpu"}}))
    bench.see(pod("plain", 0, on="n"))
    assert bench.refused()
    bench.see(parts.get(last) or claim("of-h"))
    assert not bench.refused()
    assert bench.feasible() == {"n"}


def test_nobody_is_evicted_for_a_device_that_is_about_to_be_freed():
    gone, staying = holder("gone", "n", 0), holder("low", "n", 1, priority=-1)
    bench = bench_of(asking(), slice_of("n", 2), more=[*gone, *staying])
    assert bench.explain().preemption.victims == ["default/low"]
    bench.delete(gone[1])
    assert bench.explain().message.endswith("preemption: not needed, since devices are about to be freed.")


def test_nobody_is_evicted_whose_claim_would_outlast_it():
    unprotected = holder("a", "n", 0, priority=-1, finalizers=())
    held, low = holder("b", "n", 1, priority=-1)
    held["status"]["reservedFor"].append(consumer("high", "high"))
    bench = bench_of(
        asking(), slice_of("n", 2), more=[*unprotected, held, low, pod("high", on="n", spec=using("of-b"))]
    )
    assert bench.explain().preemption is None


def test_a_pool_that_two_schedulers_use_is_noticed():
    bench = Bench(node("n"), slice_of("n", 3), device_class(), template("t"), pod("x", spec=making("t")))
    bench.see(*holder("ours", "n", 0), *holder("theirs", "n", 1))
    assert bench.explain().warnings == ()
    theirs = bench.state.pods["theirs"]
    bench.state.apply(bench.state.offset + 1, put(replace(theirs, shape=derive(theirs.shape, profile=""))))
    assert bench.explain().warnings == (f"another scheduler allocates from the pool n of {DRIVER} too",)
    assert chosen(bench) == {"n": ["gpu-2"]}


def test_explain_counts_why_each_device_is_of_no_use():
    devices = [gpu(index, model="a") for index in range(5)]
    devices[1] |= {"taints": [{"key": "hot", "effect": "NoExecute"}]}
    devices[2] |= {"bindingConditions": ["attached"], "bindingFailureConditions": ["failed"]}
    devices[3] |= {"capacity": {"memory": {"value": "1Gi"}}}
    spec = asking(wanting(2, f"{OWN}.model == 'a'", memory="10Gi"))
    bench = bench_of(spec, slice_of("n", [*devices, gpu(5, model="b")]), more=holder("h", "n", 0))
    assert details(bench) == [
        "claim gpu, request gpu: it needs 2, and of class gpu the node has 1 not selected, "
        "1 with binding conditions, which Moorage does not support, 1 with an untolerated taint (hot), "
        "1 unable to give memory 10Gi, 1 in use, 1 free"
    ]
    assert (
        "does not support bindingConditions, which the device gpu-2 has"
        in bench.state.flaws["resource-slice/n"].message
    )


def test_explain_names_the_constraint_that_no_devices_keep():
    spec = asking(wanting(2), constraints=[{"matchAttribute": f"{DRIVER}/root"}])
    bench = bench_of(spec, slice_of("n", [gpu(0, root="a"), gpu(1, root="b")]))
    assert details(bench) == [f"claim gpu, request gpu: no free devices keep matchAttribute {DRIVER}/root"]


@pytest.mark.parametrize(
    ("wanted", "message"),
    [
        (wanting(of="tpu"), "request gpu: device class tpu does not exist"),
        (wanting(33), "claim gpu: it asks for 33 devices, and the limit is 32"),
        (wanting(1, "1 +"), "request gpu: selector #0: CEL compile error: syntax error at line 1, column 3, in `1 +`"),
        (
            wanting(1, "true", f"{OWN}.x"),
            f"#1: CEL runtime error: no such key: x, in `{OWN}.x`, for the device {DRIVER}",
        ),
    ],
)
def test_a_bad_request_refuses_only_its_own_pod(wanted, message):
    bench = bench_of(asking(wanted), slice_of("n", 1), more=[template("good"), pod("y", spec=making("good"))])
    assert message in bench.refuse()
    assert bench.feasible("y") == {"n"}


def test_a_selector_may_fail_on_nodes_that_the_pod_does_not_select():
    bench = bench_of(asking(wanting(1, f"{OWN}.model == 'a'")), slice_of("a", [gpu(0, model="a")]), slice_of("b", 1))
    assert bench.feasible() == set()
    bench.see(pod("x", spec=making("t") | {"nodeSelector": {"kubernetes.io/hostname": "a"}}))
    assert bench.feasible() == {"a"}


def pigeonholes(nodes):
    """Nine requests for devices in nine places, where the devices have eight, and no two are alike."""
    devices = [gpu(index, place=str(index % 8), rank=str(index // 8)) for index in range(64)]
    requests = [{"name": f"r{i}", "exactly": wanting(1, f"{OWN}.place != '{i}' || {OWN}.rank > '3'")} for i in range(9)]
    spec = {"devices": {"requests": requests, "constraints": [{"distinctAttribute": f"{DRIVER}/place"}]}}
    return bench_of(spec, *(slice_of(f"n{index}", devices) for index in range(nodes)))


def test_a_search_that_runs_out_of_steps_says_so_and_alike_nodes_share_it(monkeypatch):
    monkeypatch.setattr(allocator, "MAX_STEPS", 300)
    searches, run = [], allocator._Search.run
    monkeypatch.setattr(allocator._Search, "run", lambda self: searches.append(self.steps) or run(self))
    assert "On 5 of them the search for devices ran out of steps." in pigeonholes(5).refuse()
    assert sum(steps >= 300 for steps in searches) == 1


def test_no_selector_runs_for_each_pod_and_what_is_kept_goes_with_the_last_that_asks():
    expression = f"{OWN}.model == 'only here'"
    slices = [slice_of(f"n{n}", [gpu(i, model="only here", uuid=f"{n}-{i}") for i in range(8)]) for n in range(20)]
    bench = bench_of(asking(wanting(1, expression)), *slices)
    for index in range(30):
        bench.see(pod("x", f"{index + 1}m", spec=making("t")), node("n0", labels={"load": str(index)}))
        assert len(bench.feasible()) == 20
    selector = ref(selector_for(expression))
    assert selector().evaluations == 1
    bench.delete(pod("x"))
    bench.delete(template("t"))
    bench.see(pod("plain"))
    bench.explain("plain")
    gc.collect()
    assert selector() is None


def test_a_device_taint_rule_is_refused_by_name():
    bench = Bench(manifest(f"{API}alpha3", "DeviceTaintRule", "drain"))
    assert [each.message for each in bench.state.flaws.values()] == [
        "Moorage does not support the kind DeviceTaintRule"
    ]
