"""The console against a real API server and real Kafka, as a service and on a laptop."""

import json
import os
import re
import signal
from functools import partial
from pathlib import Path

import pytest
import urllib3
from playwright.sync_api import expect

from moorage.console.privacy import ELSEWHERE
from moorage.console.routes import ROUTES
from tests.console.browsing import opened, row
from tests.console.local import LocalConsole
from tests.console.support import LIMIT, tenants_paths
from tests.live.cluster import Cluster
from tests.live.objects import manifest
from tests.live.team import Team, pod_spec
from tests.rig.browser import chromium
from tests.rig.certificates import Authority
from tests.rig.checks import QUEUE_LABEL
from tests.rig.moorage import PROGRAM, bytecode_cache
from tests.rig.process import ProcessError, free_port, run

RBAC = "rbac.authorization.k8s.io/v1"


class Tenant(Team):
    """A team with a token that may list Jobs and LocalQueues in its namespace, and nothing else."""

    def __init__(self, cluster, name, queue):
        super().__init__(cluster, name)
        rules = [{"apiGroups": ["batch", "moorage.dev"], "resources": ["jobs", "localqueues"], "verbs": ["list"]}]
        role, who = {"kind": "Role", "name": "reader"}, {"kind": "ServiceAccount", "name": "reader", "namespace": name}
        self.create(manifest("v1", "ServiceAccount", "reader"))
        self.create(manifest(RBAC, "Role", "reader", rules=rules))
        self.create(manifest(RBAC, "RoleBinding", "reader", roleRef=role, subjects=[who]))
        self.create(manifest("moorage.dev/v1", "LocalQueue", "main", spec={"clusterQueue": queue}))
        path = f"/api/v1/namespaces/{name}/serviceaccounts/reader/token"
        self.token = cluster.api.request("POST", path, {"spec": {}})["status"]["token"]

    def submit(self, name, **labels):
        """It takes the whole of its queue's quota, for an hour at most."""
        spec = {"suspend": True, "template": {"spec": pod_spec(4, schedulerName="moorage")}}
        self.create(manifest("batch/v1", "Job", name, {QUEUE_LABEL: "main", LIMIT: "3600", **labels}, spec=spec))


def shared_queue(cluster, name):
    owner = Team(cluster, name)
    owner.add_flavor(name, costPerHour={"cpu": "1"})
    cluster.create(*owner.nodes(name, 1, cpu=4))
    owner.add_queues({name: 4}, queueingStrategy="StrictFIFO", preemption={"withinClusterQueue": "LowerPriority"})
    return name


def ask(url, path, token, **tls):
    with urllib3.PoolManager(**tls) as pool:
        headers = {"Authorization": f"Bearer {token}"} if token else {}
        return pool.request("GET", f"{url}api/v1/{path}", headers=headers, retries=False, timeout=60)


def url_of(process):
    return re.findall(r"the console is at (\S+)", process.log)[-1]


@pytest.fixture(scope="module")
def plane(shared_control_plane, tmp_path_factory):
    Cluster(shared_control_plane, tmp_path_factory.mktemp("crds")).install_crds()
    shared_control_plane.start_controllers("job")
    return shared_control_plane


class TestOnKafka:
    @pytest.fixture(scope="class")
    @classmethod
    def cluster(cls, plane, kafka, tmp_path_factory):
        cluster, options = (
            Cluster(plane, tmp_path_factory.mktemp("moorage")),
            {"kafka": kafka.address, "prefix": "console."},
        )
        started = (
            cluster.start(history=True, **options),
            cluster.start(["console"], configuration={"console": {"port": 0}}, **options),
        )
        for [process] in started:
            process.wait_deciding(180)
        yield cluster
        cluster.stop()

    @pytest.mark.browser
    def test_a_job_is_seen_to_wait_with_its_reason_and_start_time_and_then_to_start(self, cluster):
        team = Tenant(cluster, "watching", shared_queue(cluster, "watched"))
        team.submit("first")
        team.wait_running("first")
        with (
            chromium() as browser,
            opened(browser, url_of(cluster.processes[1]), team.token, place="#/workloads") as page,
        ):
            expect(row(page, "first")).to_contain_text("Admitted")
            page.evaluate("window.neverReloaded = true")
            team.submit("second")
            for saying in ("Pending", "position 1", "nsufficient unused quota for cpu", re.compile(r"in \d+[mh]")):
                expect(row(page, "second")).to_contain_text(saying)
            team.finish("first")
            expect(row(page, "second")).to_contain_text("Admitted")
            page.get_by_role("link", name="second").click()
            expect(page.locator(".timeline")).to_contain_text(
                re.compile("Bound.*watched-0.*Admitted.*Could not start.*Submitted")
            )
            assert page.evaluate("window.neverReloaded")

    def test_neither_tenant_reads_the_others_names_by_any_path(self, cluster, kafka, tmp_path):
        queue, url, admin = shared_queue(cluster, "shared"), url_of(cluster.processes[1]), cluster.plane.token
        ash, elm = Tenant(cluster, "ashen", queue), Tenant(cluster, "elmer", queue)
        cluster.create(manifest("moorage.dev/v1", "WorkloadPriorityClass", "high", value=10))
        ash.submit("ashen-victim", user="ashen-ann")
        ash.wait_running("ashen-victim")
        elm.submit("elmer-urgent", **{"moorage.dev/priority-class": "high", "user": "elmer-ed"})
        ash.wait(lambda: elm.kubelet.step() or elm.pods(), "the preemptor to start")
        elm.submit("elmer-behind")

        def read(team, token):
            targets = [f"job/{each['metadata']['name']}" for each in cluster.api.list("Job", team.name)]
            return "".join(ask(url, path, token).data.decode() for path in tenants_paths(team.name, targets))

        leaks = {
            ash: ('"by":"elmer/elmer-urgent"', '"label:user":"ashen-ann"'),
            elm: ('"behind":"ashen/ashen-victim"',),
        }
        for team, wanted in leaks.items():
            cluster.wait(
                lambda t=team, w=wanted: all(map(read(t, admin).__contains__, w)), f"an admin to see {wanted}", 1
            )
        for team, other in (ash, elm), (elm, ash):
            own = read(team, team.token)
            assert (other.name in own, f"{team.name}-" in own, ELSEWHERE in own) == (False, True, True)
            for path in (each.path[1:].format(namespace=other.name, kind="job", name="x") for each in ROUTES):
                assert [ask(url, path, token).status for token in (team.token, team.token[:-4], None)] == [
                    403,
                    401,
                    401,
                ]
        assert not any(token in each.log for each in cluster.processes for token in (ash.token, admin))

        config = tmp_path / "config.json"
        config.write_text(
            json.dumps({"apiVersion": "moorage.dev/v1", "kind": "Configuration", "topicPrefix": "console."})
        )
        on_log = f"--bus=kafka://{kafka.address}", f"--config={config}"
        (token := tmp_path / "token").write_text(ash.token)

        def usage(*options):
            return json.loads(
                run([PROGRAM, "usage", "--from=1d", "-n", "ashen", "-ojson", *options], env=bytecode_cache())
            )["usage"]

        with LocalConsole(*on_log, log_dir=tmp_path) as local:
            (key := tmp_path / "key").write_text(local.key)
            for by, name in ("namespace", "ashen"), ("workload", "ashen/job/ashen-victim"):
                [spent] = usage(f"--by={by}", *on_log)
                assert (spent[by], spent["cost"]) == (name, spent["hours"]["cpu"])
                for where, file in (url, token), (local.url, key):
                    [told] = cluster.wait(
                        partial(usage, f"--by={by}", f"--console={where}", f"--token-file={file}"), "usage"
                    )
                    assert (told[by], told["cost"]) == (name, pytest.approx(spent["cost"]))
        level = {"auditEvents": 0, "stateOffsets": 0}
        cluster.wait(lambda: ask(url, "usage", admin).json()["behind"] == level, "history to be up to date", 1)


def certificate(folder):
    """Writes a new one, and returns how to trust it."""
    authority = Authority("console")
    for name, content in zip(
        ("ca.crt", "tls.crt", "tls.key"), (authority.certificate, *authority.issue("console")), strict=True
    ):
        (folder / name).write_bytes(content)
    return {"ca_certs": str(folder / "ca.crt")}


class TestInOneProcess:
    @pytest.fixture(scope="class")
    @classmethod
    def folder(cls, tmp_path_factory):
        return tmp_path_factory.mktemp("moorage")

    @pytest.fixture(scope="class")
    @classmethod
    def cluster(cls, plane, folder):
        cluster = Cluster(plane, folder)
        certificate(folder)
        block = {"port": free_port(), "certFile": str(folder / "tls.crt"), "keyFile": str(folder / "tls.key")}
        cluster.run(configuration={"console": block})
        yield cluster
        cluster.stop()

    def test_it_serves_tls_and_a_console_that_hangs_or_dies_holds_up_no_scheduling(self, cluster, folder):
        [process], team = cluster.processes, Tenant(cluster, "lone", shared_queue(cluster, "alone"))
        url, tls = url_of(process), certificate(folder)

        def states():
            try:
                rows = ask(url, "namespaces/lone/workloads", team.token, **tls).json().get("workloads", ())
            except urllib3.exceptions.HTTPError:
                return None
            return {each["name"]: each["state"] for each in rows}

        team.submit("first")
        team.wait(lambda: states() == {"first": "Admitted"}, "the console to show it, with the new certificate")
        (token := folder / "token").write_text(team.token)
        asking = [PROGRAM, "usage", f"--console={url}", f"--token-file={token}", "-n", "lone"]
        for options, saying in ([], "certificate verify failed"), ([f"--console-ca={folder}/ca.crt"], "only on Kafka"):
            with pytest.raises(ProcessError, match=saying):
                run([*asking, *options], env=bytecode_cache())
        with pytest.raises(urllib3.exceptions.ProtocolError):
            ask(url.replace("https", "http"), "workloads", None)
        [worker] = map(int, Path(f"/proc/{process.pid}/task/{process.pid}/children").read_text().split())
        os.kill(worker, signal.SIGSTOP)
        try:
            team.submit("second")
            team.finish("first")
            team.wait_running("second")
        finally:
            os.kill(worker, signal.SIGKILL)
        team.wait(lambda: "the console starts again" in process.log, "its end to be noticed")
        assert process.get("/readyz").status == 200
        team.wait(lambda: states() == {"second": "Admitted"}, "another console to show what happened meanwhile")

    def test_on_a_laptop_it_has_the_callers_own_rights_and_follows_the_cluster(self, cluster, tmp_path):
        team = Tenant(cluster, "laptop", shared_queue(cluster, "desk"))
        config = json.loads(cluster.plane.kubectl("config", "view", "--raw", "-ojson"))
        config["users"][0]["user"] = {"token": team.token}
        (own := tmp_path / "kubeconfig").write_text(json.dumps(config))
        team.submit("first")
        with LocalConsole(f"--kubeconfig={own}", "-n", "laptop", log_dir=tmp_path) as local:
            assert [ask(local.url, path, local.key).status for path in ("workloads", "nodes")] == [403, 403]
            team.submit("second")

            def has_start():
                rows = ask(local.url, "namespaces/laptop/workloads?state=waiting", local.key).json()["workloads"]
                return [(each["name"], bool(each["latestStart"])) for each in rows] == [("second", True)]

            team.wait(has_start, "the second Job to be shown with its start time")
            [queue] = ask(local.url, "namespaces/laptop/queues", local.key).json()["queues"]
            assert (queue["name"], queue["quotas"][0]["quota"]) == ("desk", 4)
            assert local.log.count("you may not list the whole cluster") == 1
