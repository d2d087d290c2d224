"""One process leads at a time, and stops before another starts."""

import asyncio
import time
from contextlib import AsyncExitStack, suppress
from itertools import takewhile

import pytest
from msgspec.structs import replace

from moorage.config.settings import Election
from moorage.kube.client import connect
from moorage.kube.port import Lease
from moorage.runtime.leases import LeaseElector, LeaseLost
from tests.kube.objects import unique, until
from tests.kube.proxy import drop, hang

QUICK = Election(lease_duration=2, renew_deadline=1.2, retry_period=0.1)
# Under this, a Lease outlives the test, so whoever takes one did not wait for it to expire.
PATIENT = Election(lease_duration=3600, renew_deadline=3000, retry_period=0.1)


class Candidate:
    def __init__(self, elector, services):
        self.leading = False
        self.task = asyncio.create_task(self._lead(elector, services))

    async def _lead(self, elector, services):
        async with elector.lead(services):
            self.leading = True
            try:
                await asyncio.Event().wait()
            finally:
                self.leading = False

    async def leads(self):
        await until(lambda: self.leading)

    async def stop(self):
        self.task.cancel()
        with suppress(asyncio.CancelledError, LeaseLost):
            await self.task


@pytest.fixture
async def campaign(plane, proxy):
    """Starts a candidate, with a client of its own."""
    async with AsyncExitStack() as stack:

        async def start(identity, services, election=QUICK, via=None):
            client = await stack.enter_async_context(connect(str((via or plane).kubeconfig)))
            candidate = Candidate(LeaseElector(client.leases, identity, election), services)
            stack.push_async_callback(candidate.stop)
            return candidate

        yield start
        proxy.intercept = None


@pytest.fixture
def service():
    return unique("binder")


def stored(api, service):
    return api.get("Lease", f"moorage-{service}", "kube-system")


def holders(api, *services):
    found = {lease["metadata"]["name"]: lease["spec"]["holderIdentity"] for lease in api.list("Lease", "kube-system")}
    return [found.get(f"moorage-{service}") for service in services]


def edit(api, service, changes):
    api.patch("Lease", f"moorage-{service}", changes, "kube-system")


async def test_a_lease_is_written_only_at_its_version(client, api, service):
    name = f"moorage-{service}"
    assert await client.leases.read_lease(name) is None
    first = await client.leases.write_lease(Lease(name, "a", 15))
    second = await client.leases.write_lease(first)

    assert await client.leases.read_lease(name) == second != first
    assert await client.leases.write_lease(first) is None
    assert await client.leases.write_lease(Lease(name, "b", 15)) is None
    api.delete("Lease", name, "kube-system")
    assert await client.leases.write_lease(second) is None


async def test_a_leader_excludes_others_until_it_leaves(campaign, api, service):
    # Slow renewals on a busy machine do not make it give up.
    election = replace(PATIENT, lease_duration=3)
    a = await campaign("a", [service], election)
    await a.leads()
    first = stored(api, service)["spec"]
    b = await campaign("b", [service], election)

    await asyncio.sleep(election.lease_duration + 0.5)
    assert (a.leading, b.leading) == (True, False)
    renewed = stored(api, service)["spec"]
    assert renewed["renewTime"] > first["renewTime"]
    assert (renewed["acquireTime"], renewed["leaseTransitions"]) == (first["acquireTime"], 0)

    await a.stop()
    await b.leads()
    taken = stored(api, service)["spec"]
    assert taken["acquireTime"] > renewed["renewTime"]
    assert (taken["holderIdentity"], taken["leaseTransitions"]) == ("b", 1)


@pytest.mark.parametrize("failure", [None, TimeoutError("the body's own"), asyncio.CancelledError()])
async def test_however_it_leaves_every_lease_is_released(client, api, service, failure):
    services = [service, unique("watcher")]
    raised = None
    try:
        async with LeaseElector(client.leases, "a", PATIENT).lead(services):
            assert holders(api, *services) == ["a", "a"]
            if failure:
                raise failure
    except (TimeoutError, asyncio.CancelledError) as error:
        raised = error

    assert raised is failure
    assert holders(api, *services) == ["", ""]


async def test_a_lease_that_names_this_identity_is_taken_at_once(campaign, client, service):
    left = await client.leases.write_lease(Lease(f"moorage-{service}", "a", 3600))

    await (await campaign("a", [service], PATIENT)).leads()

    assert (await client.leases.read_lease(left.name)).version != left.version


async def test_a_dead_leaders_leases_expire_together(campaign, client, proxy):
    services = [unique("service") for _ in range(3)]
    for service in services:
        await client.leases.write_lease(Lease(f"moorage-{service}", "dead", 1))

    await (await campaign("b", services, PATIENT, via=proxy)).leads()

    # It has been timing all three from the start, and so does not wait for each in turn.
    calls = [request for request in proxy.requests if "leases" in request.path]
    waiting = takewhile(lambda request: request.method == "GET", calls)
    assert {request.path.rpartition("/moorage-")[2] for request in waiting} == set(services)


async def test_leases_are_taken_in_order_and_kept_while_waiting(campaign, api):
    services = first, second, third = [unique("service") for _ in range(3)]
    a = await campaign("a", [second], PATIENT)
    await a.leads()

    b = await campaign("b", services, PATIENT)
    await until(lambda: holders(api, first) == ["b"])
    taken = stored(api, first)["spec"]["renewTime"]
    await until(lambda: stored(api, first)["spec"]["renewTime"] > taken)
    assert holders(api, first, second, third) == ["b", "a", None]
    assert not b.leading

    await a.stop()
    await b.leads()
    assert holders(api, *services) == ["b"] * 3


async def test_a_lease_lost_while_waiting_for_the_next_is_waited_for_again(campaign, api):
    first, second = unique("service"), unique("service")
    a = await campaign("a", [second], PATIENT)
    await a.leads()
    b = await campaign("b", [first, second], PATIENT)
    await until(lambda: holders(api, first) == ["b"])

    edit(api, first, {"spec": {"holderIdentity": "c"}})
    await asyncio.sleep(0.5)
    await a.stop()
    await asyncio.sleep(0.3)
    assert holders(api, first, second) == ["c", ""]

    edit(api, first, {"spec": {"holderIdentity": ""}})
    await b.leads()


async def test_another_holder_ends_the_lead_and_keeps_the_lease(campaign, api, service):
    other = unique("watcher")
    a = await campaign("a", [other, service], PATIENT)
    await a.leads()

    edit(api, service, {"spec": {"holderIdentity": "usurper"}})

    with pytest.raises(LeaseLost, match=f"moorage-{service}.*usurper"):
        await a.task
    assert holders(api, other, service) == ["", "usurper"]


async def test_a_leader_that_is_cut_off_stops_before_its_successor_starts(campaign, proxy, service):
    a = await campaign("a", [service], via=proxy)
    await a.leads()
    b = await campaign("b", [service])

    proxy.intercept = hang

    await until(lambda: not a.leading)
    assert not b.leading
    await b.leads()
    with pytest.raises(LeaseLost, match="did not answer"):
        await a.task


async def test_a_leader_that_was_frozen_does_nothing_more(client, service):
    acted = []

    async def lead():
        async with LeaseElector(client.leases, "a", QUICK).lead([service]):
            asyncio.get_running_loop().call_soon(time.sleep, QUICK.renew_deadline + 0.1)
            await asyncio.sleep(0.05)
            acted.append("after waking")

    with pytest.raises(LeaseLost, match="not renewed"):
        await lead()
    assert not acted


async def test_an_unanswered_renewal_an_edit_or_a_deletion_loses_nothing(campaign, proxy, api, service):
    async def land_unanswered(request):
        (await proxy.forward(request)).release()
        return await drop(request)

    async def renewed():
        before = stored(api, service)["spec"]["renewTime"]
        await until(lambda: stored(api, service)["spec"]["renewTime"] > before)

    a = await campaign("a", [service], PATIENT, via=proxy)
    await a.leads()

    proxy.once(lambda request: request.method == "PUT", land_unanswered)
    await renewed()
    await renewed()
    edit(api, service, {"metadata": {"labels": {"team": "platform"}}})
    await renewed()
    assert stored(api, service)["metadata"]["labels"] == {"team": "platform"}
    api.delete("Lease", f"moorage-{service}", "kube-system")
    await until(lambda: holders(api, service) == ["a"])

    assert a.leading


async def test_one_elector_leads_several_services_at_once_but_each_only_once(client, api, service):
    elector, other = LeaseElector(client.leases, "a", PATIENT), unique("watcher")
    first, beside = Candidate(elector, [service]), Candidate(elector, [other])
    await first.leads()
    await beside.leads()
    second = Candidate(elector, [service])
    await asyncio.sleep(0.3)
    assert not second.leading

    await first.stop()
    await second.leads()
    await beside.stop()
    assert holders(api, service, other) == ["a", ""]
    await second.stop()
