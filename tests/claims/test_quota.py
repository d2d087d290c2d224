"""What devices cost in quota, by `deviceClassMappings`."""

import pytest

from moorage.model.errors import BadInput
from tests.auditor.support import billed, counted, name_of
from tests.backfill.support import starts
from tests.claims import objects as claims
from tests.claims.objects import DRIVER, asking, gpu, making, mapping, using, wanting
from tests.claims.support import QUOTA, being, gpu_nodes, mapped
from tests.simulator.support import GPU, by_name, flavor, job, node, pod, pod_group, queues, simulate
from tests.whatif.support import audited, timed

MEMORY, GI = "gpu.memory", 2**30
BY_COUNT, BY_CAPACITY, BY_COUNTER = mapping(), mapping(MEMORY, capacity="memory"), mapping(MEMORY, counter="memory")
STEPPED = gpu(0, shared=True)
STEPPED["capacity"]["memory"]["requestPolicy"] = {"default": "8Gi", "validRange": {"min": "4Gi", "step": "4Gi"}}


def queue(**quotas):
    return [flavor("f"), queues("q", {"f": {"cpu": 99, QUOTA: 99, GPU: 99, MEMORY: "999Gi"} | quotas})]


def charges(*objects, config):
    """Each amount that the workload `j` holds in turn, without its CPU."""
    events = (each for each in audited(*objects, config=config) if name_of(each) in ("admitted", "resized"))
    held = (each.data.quota.shares for each in events if each.data.workload.name == "j")
    return [
        {each.resource: each.amount for each in shares if each.resource != "cpu" and each.amount} for shares in held
    ]


def partitions():
    def part(index, size):
        return gpu(index, size, size=size) | {
            "consumesCounters": [{"counterSet": "card", "counters": {"memory": {"value": size}}}]
        }

    counters = {"sharedCounters": [{"name": "card", "counters": {"memory": {"value": "80Gi"}}}]}
    devices = [part(0, "10Gi"), part(1, "10Gi"), part(2, "20Gi"), part(3, "20Gi")]
    return [node("n0"), claims.slice_of("n0", devices, spec=counters), claims.device_class()]


# Two pods each have the claim.
COSTS = {
    "by number": (gpu_nodes(8), BY_COUNT, asking(wanting(3)), {QUOTA: 6}),
    "a share counts as one": (gpu_nodes([STEPPED]), BY_COUNT, asking(wanting(memory="4Gi")), {QUOTA: 2}),
    "All is the most on any node": (gpu_nodes(2, 5, 3), BY_COUNT, asking(wanting("All")), {QUOTA: 10}),
    "the dearest alternative": (gpu_nodes(8), BY_COUNT, asking(wanting(1), wanting(3)), {QUOTA: 6}),
    "a share is rounded up": (gpu_nodes([STEPPED]), BY_CAPACITY, asking(wanting(memory="9Gi")), {MEMORY: 24 * GI}),
    "the default share": (gpu_nodes([STEPPED]), BY_CAPACITY, asking(), {MEMORY: 16 * GI}),
    "a device that is not shared is taken whole": (
        gpu_nodes([gpu(0, "16Gi"), gpu(1, "40Gi")]),
        BY_CAPACITY,
        asking(wanting(memory="1Gi")),
        {MEMORY: 80 * GI},
    ),
    "the partition selected": (partitions(), BY_COUNTER, asking(wanting(1, being("size", "10Gi"))), {MEMORY: 20 * GI}),
    "the largest partition": (partitions(), BY_COUNTER, asking(), {MEMORY: 40 * GI}),
}


@pytest.mark.parametrize("case", COSTS)
def test_a_claim_costs_the_most_that_it_could_be_given(case):
    cluster, how, spec, expected = COSTS[case]
    work = claims.template("t", spec), job("j", "q", 2, template=making("t"))

    assert charges(cluster, queue(), *work, config=mapped(how)) == [expected]


def test_admin_access_holds_no_device_and_costs_nothing():
    space = {"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": "default"}}
    space["metadata"]["labels"] = {"resource.kubernetes.io/admin-access": "true"}
    work = claims.template("t", asking(wanting() | {"adminAccess": True})), job("j", "q", template=making("t"))

    assert charges(space, gpu_nodes(1), queue(), *work, config=mapped(BY_COUNT)) == [{}]


def test_quota_limits_shares_and_they_are_priced_by_the_gibibyte():
    priced = flavor("f", costPerHour={MEMORY: "0.5"}), queues("q", {"f": {"cpu": 99, MEMORY: "20Gi"}})
    jobs = [job(f"j{index}", "q", template=making("t"), runtime="1h") for index in range(3)]
    objects = gpu_nodes([gpu(0, shared=True)]), claims.template("t", asking(wanting(memory="10Gi"))), *priced, *jobs

    waiting = simulate(*objects, config=mapped(BY_CAPACITY), until="1m")["workloads"]
    books = counted(audited(*objects, config=mapped(BY_CAPACITY)))

    assert [each["state"] for each in waiting] == ["Admitted", "Admitted", "Pending"]
    assert "10Gi" in waiting[2]["message"]
    assert billed(books)["q"][1] == 15


@pytest.mark.parametrize("kind", ["job", "group"])
def test_a_named_claim_is_charged_once_for_all_the_pods(kind):
    work = job("j", "q", 4, template=using("c")) if kind == "job" else pod_group("j", "q", 4, spec=using("c"))
    objects = gpu_nodes(8), queue(**{QUOTA: 3}), claims.claim("c", asking(wanting(2))), work
    rival = job("rival", "q", 2, template=making("one"), submit="1m")

    assert charges(*objects, config=mapped(BY_COUNT)) == [{QUOTA: 2}]
    assert by_name(simulate(*objects, rival, config=mapped(BY_COUNT))["workloads"])["rival"]["state"] == "Pending"


def test_members_of_a_group_that_name_different_claims_each_pay():
    members = [pod_group("j", "q", 1, size=2, first=index, spec=using(f"c{index}")) for index in range(2)]
    objects = gpu_nodes(8), queue(), claims.claim("c0"), claims.claim("c1"), *members

    assert charges(*objects, config=mapped(BY_COUNT)) == [{QUOTA: 2}]


@pytest.mark.parametrize("mappings", [[], [mapping(GPU)]], ids=["unmapped", "mapped"])
def test_an_extended_resource_is_charged_once_and_a_claim_to_its_class_is_charged_as_it(mappings):
    cluster = (
        node("n0"),
        claims.slice_of("n0", 8),
        claims.device_class(extendedResourceName=GPU),
        claims.template("one"),
    )

    assert charges(*cluster, queue(), job("j", "q", gpus=2), config=mapped(*mappings)) == [{GPU: 2}]
    assert charges(*cluster, queue(), job("j", "q", gpus=2, template=making("one")), config=mapped(*mappings)) == [
        {GPU: 3}
    ]


def test_once_any_class_is_mapped_another_is_not_free_unless_it_is_excluded():
    name = "deviceclass.resource.kubernetes.io/same"
    sly = (
        claims.device_class("same"),
        claims.template("t", asking(wanting(of="same"))),
        job("j", "q", template=making("t")),
    )

    def outcome(config):
        return simulate(gpu_nodes(1), queue(), *sly, config=config)["workloads"][0]

    assert f"does not cover {name}, which stands for devices that" in outcome(mapped(BY_COUNT))["message"]
    assert outcome(mapped(BY_COUNT, excludeResourcePrefixes=[name]))["state"] == "Admitted"
    assert outcome(mapped())["state"] == "Admitted"


def test_a_device_that_the_source_does_not_measure_is_not_free():
    result = simulate(gpu_nodes(1), queue(), job("j", "q", template=making("one")), config=mapped(BY_COUNTER))

    assert "does not cover deviceclass.resource.kubernetes.io/gpu" in result["workloads"][0]["message"]


@pytest.mark.parametrize("larger", [asking(wanting(4)), asking(wanting(4, of="same"))], ids=["more", "unmapped"])
def test_a_template_that_is_swapped_under_a_running_job_gains_it_nothing(larger):
    serial = job("j", "q", template=making("t"), spec={"completions": 2}, runtime="1h")
    templates = (
        claims.template("t"),
        claims.template("t", larger, meta=timed(update="30m")),
        claims.device_class("same"),
    )
    result = simulate(gpu_nodes(8), queue(**{QUOTA: 2}), *templates, serial, config=mapped(BY_COUNT))

    assert [(each["state"], len(each["devices"])) for each in result["pods"]] == [("Succeeded", 1), ("Pending", 0)]


def test_a_larger_device_that_is_published_later_changes_the_cost_of_pending_work_only():
    larger = node("n1", submit="1h"), claims.slice_of("n1", [gpu(0, "80Gi")], submit="1h")
    objects = gpu_nodes([gpu(0, "40Gi")]), queue(), *larger
    running, waiting = (job("j", "q", template=making("one"), submit=at) for at in ("0s", "1m"))

    assert charges(*objects, running, config=mapped(BY_CAPACITY)) == [{MEMORY: 40 * GI}]
    assert charges(*objects, pod("p", spec=making("one")), waiting, config=mapped(BY_CAPACITY)) == [{MEMORY: 80 * GI}]


def test_a_slice_of_an_earlier_generation_does_not_count():
    old = claims.slice_of("n0", [gpu(0, "80Gi")], generation=0)
    old["metadata"]["name"] = "old"
    objects = gpu_nodes([gpu(0, "40Gi")]), old, queue(), job("j", "q", template=making("one"))

    assert charges(*objects, config=mapped(BY_CAPACITY)) == [{MEMORY: 40 * GI}]


def test_a_budget_counts_the_hours_of_devices():
    budgeted = queues("q", {"f": {"cpu": 99, QUOTA: 99}}, budgets=[{"resource": QUOTA, "hours": 5, "period": "Day"}])
    limit = {"moorage.dev/max-exec-time-seconds": "3600"}
    jobs = [job(name, "q", 3, template=making("one"), runtime="50m", labels=limit) for name in "ab"]

    result = simulate(gpu_nodes(8), flavor("f"), budgeted, *jobs, config=mapped(BY_COUNT), until="2h")

    assert [each["state"] for each in result["workloads"]] == ["Finished", "Pending"]
    assert "budget" in result["workloads"][1]["message"]


CAPACITY = BY_CAPACITY["sources"][0]
REFUSED = {
    "[1]: 'example.com/gpu' is listed twice": [BY_COUNT, mapping(classes=["other"])],
    "[1].deviceClassNames[0]: 'gpu' is already mapped to example.com/gpu": [BY_COUNT, BY_CAPACITY],
    "[0].name: cpu is a resource of Kubernetes' own": [mapping("cpu")],
    "[0].name: 'a b' is not a qualified name": [mapping("a b")],
    "[0].deviceClassNames: must name at least one": [mapping(classes=[])],
    "[0].deviceClassNames[0]: 'GPU' is not the name of a DeviceClass": [mapping(classes=["GPU"])],
    "[0].sources[0]: must have either counter or capacity": [BY_COUNT | {"sources": [{}]}],
    "[0].sources[1].counter: must be the only source": [mapping(capacity="memory", counter="memory")],
    f"[0].sources[1]: '{DRIVER}/memory' is listed twice": [BY_COUNT | {"sources": [CAPACITY, CAPACITY]}],
    "[0].sources[0].capacity.deviceSelector: CEL compile error": [
        BY_COUNT
        | {"sources": [{"capacity": CAPACITY["capacity"] | {"deviceSelector": {"cel": {"expression": "a b"}}}}]}
    ],
}


@pytest.mark.parametrize("message", REFUSED)
def test_a_wrong_mapping_is_named(message):
    with pytest.raises(BadInput) as caught:
        simulate(node("n"), config=mapped(*REFUSED[message]))
    assert f"resources.deviceClassMappings{message}" in str(caught.value)


def test_a_budget_counts_devices():
    budget = {"resource": QUOTA, "hours": 4, "period": "Day"}
    limited = flavor("f"), queues("q", {"f": {"cpu": 99, QUOTA: 99}}, budgets=[budget], defaultExecTime="1h")
    jobs = [job(name, "q", template=making("two"), runtime="59m") for name in "abc"]
    scene = gpu_nodes(8), claims.template("two", asking(wanting(2))), limited, jobs

    assert starts(*scene, config=mapped(BY_COUNT)) == {"a": 0, "b": 0, "c": 24 * 60}
