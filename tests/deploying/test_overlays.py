"""Each overlay on an empty cluster of its own. No kubelet runs, so processes stand in for the containers."""

import json
import os
from copy import deepcopy

import pytest
import yaml

from moorage.config.console import ConsoleSettings
from moorage.config.webhook import WebhookSettings
from moorage.model.names import KEEPS_NODE, RESERVED
from tests.deploying import rights, scenario
from tests.deploying.installation import ROOT, Installation, documented, render
from tests.deploying.network import Peer, connects, peer_of, selects
from tests.live.objects import manifest, node, pod
from tests.rig.api import ApiError
from tests.rig.kubernetes import DEVICE_FEATURES, HAS_DEVICES, ControlPlane
from tests.rig.process import wait_for
from tests.rig.secure_kafka import SecureKafka, password_of
from tests.rig.webhook import NAME, NAMESPACE, wait_answering

pytestmark = pytest.mark.server

ELECTED = [f"moorage-{name}" for name in ("watcher", "queue-manager", "flavor-assigner", "binder", "auditor")]
ON_KAFKA = [*ELECTED, "moorage-scorer", "moorage-accountant", "moorage-console"]
APART = [*ON_KAFKA, NAME]
OUTSIDE, TENANT, PROMETHEUS = Peer(), Peer({}, {}), Peer({}, {"moorage.dev/metrics": "true"})
PROXY = Peer({}, {"moorage.dev/console": "true"})
OPENSHIFT_DNS = Peer({}, {"kubernetes.io/metadata.name": "openshift-dns"})


@pytest.fixture(scope="class")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("installation")


@pytest.fixture(scope="class")
def cluster(request, folder):
    with ControlPlane([*rights.auditing(folder), *DEVICE_FEATURES * HAS_DEVICES], log_dir=folder) as plane:
        installation = Installation(plane, folder)
        installation.apply(request.cls.overlay)
        yield installation
        for process in installation.processes:
            process.kill()


def check_probes(cluster, deployment, process):
    (container,) = cluster.templates()[deployment]["spec"]["containers"]
    process.wait_until(lambda: process.get(container["readinessProbe"]["httpGet"]["path"]).status == 200, 90)
    for probe in ("startupProbe", "livenessProbe"):
        assert process.get(container[probe]["httpGet"]["path"]).status == 200


def stop_without_complaint(cluster):
    running = [each for each in cluster.processes if each.alive]
    assert [each.name for each in running if each.metric("moorage_api_writes_total", status="403")] == []
    cluster.stop()
    assert [line for each in cluster.processes for line in each.complaints()] == []


def check_every_right_is_used(cluster, folder, but=()):
    assert [request for request, status in rights.requests(folder) if status == 403] == []
    # Kubernetes asks for that one only from 1.36 on.
    unused = [each for each in rights.unused(cluster.api, folder) if each.resource != "resourceclaims/binding"]
    assert [each for each in unused if HAS_DEVICES or each.group != "resource.k8s.io"] == list(but)


class AnyOverlay:
    binder, console = "moorage-binder", "moorage-console"

    def test_its_pods_are_admitted_as_restricted_while_the_webhook_is_down(self, cluster):
        def admit(template):
            template["spec"]["volumes"].append({"name": "data", "persistentVolumeClaim": {"claimName": "data"}})
            made = manifest("v1", "Pod", "p", template["metadata"]["labels"], spec=template["spec"])
            return cluster.api.request("POST", f"/api/v1/namespaces/{NAMESPACE}/pods?dryRun=All", made)["spec"]

        templates = cluster.templates()
        assert sorted(templates) == sorted(self.workloads)
        for template in templates.values():
            spec = admit(deepcopy(template))
            assert (spec["schedulerName"], spec["priority"]) == ("default-scheduler", 10**9)
            for container in (*spec["containers"], *spec.get("initContainers", ())):
                assert [sorted(each) for each in container["resources"].values()] == [["cpu", "memory"]] * 2

            del template["spec"]["containers"][0]["securityContext"]["capabilities"]
            with pytest.raises(ApiError, match='violates PodSecurity "restricted'):
                admit(template)

    def test_probes_and_the_webhooks_service_name_the_ports_that_are_served(self, cluster):
        service, behind = cluster.get("Service", NAME)["spec"], []
        for name, template in cluster.templates().items():
            (container,), peer = template["spec"]["containers"], peer_of(template)
            if container["image"] == "moorage":
                probed = {container[f"{kind}Probe"]["httpGet"]["port"] for kind in ("startup", "liveness", "readiness")}
                assert {f"0.0.0.0:{peer.ports[each]}" for each in probed} == {
                    cluster.variables(container)["MOORAGE_LISTEN"]
                }
            if service["selector"].items() <= peer.labels.items():
                behind.append(name)
                assert service["ports"][0]["targetPort"] == peer.ports["webhook"] == WebhookSettings().port
        assert behind == [self.webhook]

    def test_the_consoles_service_names_its_pods_and_its_port(self, cluster):
        service = cluster.get("Service", "moorage-console")["spec"]
        peers = {name: peer_of(template) for name, template in cluster.templates().items()}
        assert [name for name, peer in peers.items() if service["selector"].items() <= peer.labels.items()] == [
            self.console
        ]
        assert peers[self.console].ports[service["ports"][0]["targetPort"]] == ConsoleSettings().port

    def test_the_binder_may_change_nothing_on_a_node_but_its_own_annotations(self, cluster):
        account = cluster.templates()[self.binder]["spec"]["serviceAccountName"]
        theirs, own = {"example.com/owner": "admin"}, dict.fromkeys((RESERVED, *KEEPS_NODE), "true")
        bare, marked = manifest("v1", "Node", "bare"), node("marked", taints=[{"key": "k", "effect": "NoSchedule"}])
        marked["metadata"]["annotations"] = theirs | own
        cluster.create(bare, marked)

        def is_denied(name, change):
            answer = cluster.request_as(account, "PATCH", f"/api/v1/nodes/{name}?dryRun=All", change)
            assert answer.status == 200 or "Moorage may change only the annotations" in answer.json()["message"]
            return answer.status != 200

        label = {"metadata": {"labels": {"pool": "other"}}}
        wait_for(lambda: is_denied("bare", label), 30, "the policy to take effect")
        for name in ("bare", "marked"):
            for annotations in (own, dict.fromkeys(own), {RESERVED: "other"}):
                assert not is_denied(name, {"metadata": {"annotations": annotations}})
            for change in (
                label,
                {"spec": {"taints": [{"key": "other", "effect": "NoExecute"}]}},
                {"spec": {"unschedulable": True}},
                {"metadata": {"finalizers": ["example.com/kept"]}},
                {"metadata": {"annotations": own | dict.fromkeys(theirs, "moorage")}},
            ):
                assert is_denied(name, change), change
        assert is_denied("marked", {"metadata": {"annotations": dict.fromkeys(theirs)}})
        assert is_denied("marked", {"metadata": {"labels": None}})
        assert is_denied("marked", {"spec": {"taints": None}})
        assert cluster.api.patch("Node", "bare", label)["metadata"]["labels"] == {"pool": "other"}
        cluster.api.delete_all("Node")

    def test_network_policies_pass_what_is_needed_and_no_more(self, cluster):
        policies = cluster.all("NetworkPolicy")
        peers = {name: peer_of(template) for name, template in cluster.templates().items()}
        ours = sorted(set(peers) - {"moorage-kafka"})

        def reaching(target, port, protocol="TCP"):
            return sorted(name for name, peer in peers.items() if connects(policies, peer, target, port, protocol))

        def reached_by(source):
            ports = [(name, port) for name, peer in peers.items() for port in peer.ports.values()]
            return {(name, port) for name, port in ports if connects(policies, source, peers[name], port)}

        assert reaching(TENANT, 53, "UDP") == reaching(OUTSIDE, 6443) == reaching(TENANT, 4318) == ours
        assert reaching(OPENSHIFT_DNS, 5353, "UDP") == reaching(OPENSHIFT_DNS, 5353) == ours
        assert reaching(OUTSIDE, 80) == []
        assert reached_by(OUTSIDE) == reached_by(TENANT) == {(self.webhook, 9443)}
        assert reached_by(PROXY) == {(self.webhook, 9443), (self.console, 8090)}
        assert reached_by(PROMETHEUS) == {(self.webhook, 9443), *((name, 9090) for name in ours)}

        bus = cluster.variables(cluster.templates()[self.webhook]["spec"]["containers"][0]).get("MOORAGE_BUS")
        port = int(bus.rpartition(":")[2]) if bus else 9092
        assert reaching(peers.get("moorage-kafka", OUTSIDE), port) == (sorted(ON_KAFKA) if bus else [])


class TestBundledKafka(AnyOverlay):
    overlay, workloads, webhook = "bundled-kafka", [*APART, "moorage-kafka"], NAME

    def test_each_service_has_a_standby_and_a_budget_of_its_own(self, cluster):
        replicas = {each["metadata"]["name"]: each["spec"]["replicas"] for each in cluster.all("Deployment")}
        for autoscaler in cluster.all("autoscaling/v2/HorizontalPodAutoscaler"):
            replicas[autoscaler["spec"]["scaleTargetRef"]["name"]] = autoscaler["spec"]["minReplicas"]
        assert replicas == dict.fromkeys(APART, 2)
        labels = {name: template["metadata"]["labels"] for name, template in cluster.templates().items()}
        covered = [
            [name for name in labels if selects(budget["spec"]["selector"], labels[name])]
            for budget in cluster.all("PodDisruptionBudget")
        ]
        assert sorted(covered) == [[name] for name in sorted(APART)]
        kafka = cluster.get("Service", "moorage-kafka")["spec"]["selector"]
        assert [name for name in labels if kafka.items() <= labels[name].items()] == ["moorage-kafka"]

    def test_no_service_may_do_anothers_job(self, cluster):
        def who_may(*request, **where):
            return [name for name in APART if rights.allowed(cluster.api, name, *request, **where)]

        assert who_may("create", "pods/binding") == who_may("patch", "jobs", group="batch") == ["moorage-binder"]
        assert who_may("patch", "nodes", namespace="") == ["moorage-binder"]
        assert who_may("patch", "nodes/status", namespace="") == who_may("delete", "nodes", namespace="") == []
        assert who_may("create", "tokenreviews", group="authentication.k8s.io", namespace="") == [self.console]
        assert who_may("list", "pods") == ["moorage-watcher"]
        assert who_may("get", "secrets", name=f"{NAME}-tls") == [NAME]
        assert who_may("get", "secrets", name="moorage-kafka") == who_may("list", "secrets") == []
        assert who_may("create", "secrets") == who_may("create", "pods") == []
        leases = {"group": "coordination.k8s.io"}
        assert who_may("create", "leases", **leases) == []
        for name in ELECTED:
            assert who_may("update", "leases", name=name, **leases) == [name]
        registrations = "update", "validatingwebhookconfigurations"
        assert who_may(*registrations, group="admissionregistration.k8s.io", name="another", namespace="") == []

    def test_the_services_work_with_their_own_rights_use_them_all_and_outlast_another_apply(self, cluster, folder):
        cluster.route_webhook()
        with cluster.bundled_kafka() as kafka:
            pods = {name: cluster.start_pod(name) for name in APART}
            for name, process in pods.items():
                check_probes(cluster, name, process.wait_deciding())
            wait_answering(cluster.plane)

            scenario.play(cluster)

            def printed(*arguments):
                return cluster.exec("moorage-auditor", *arguments, "-o", "json")

            cluster.wait(lambda: "evicted" in printed("audit", "job/first", "-n", "lab"), "the audit trail")
            cluster.wait(lambda: '"lab"' in printed("usage", "--from=1d"), "the queue's usage")
            cluster.wait(lambda: '"first"' in cluster.ask_console(pods[self.console], "/workloads"), "the console")
            assert pods["moorage-binder"].metric("moorage_api_writes_total", write="Bind", status="201") >= 6
            stop_without_complaint(cluster)
            kafka.kill()
        check_every_right_is_used(cluster, folder)

        def others_fields():
            return (
                cluster.ca_bundles(),
                cluster.get("Secret", f"{NAME}-tls")["data"],
                [lease["spec"] for lease in cluster.all("Lease")],
                cluster.get("Deployment", "moorage-scorer")["spec"]["replicas"],
            )

        cluster.api.patch("Deployment", "moorage-scorer", {"spec": {"replicas": 5}}, NAMESPACE, "scale")
        before = others_fields()
        cluster.apply(self.overlay)
        assert others_fields() == before
        assert None not in cluster.ca_bundles()


class TestSinglePod(AnyOverlay):
    overlay, workloads = "single-pod", ["moorage"]
    webhook = binder = console = "moorage"

    def test_it_works_with_its_own_rights_and_hands_over_in_a_rolling_update(self, cluster, folder):
        cluster.route_webhook()
        old = cluster.start_pod("moorage").wait_deciding()
        wait_answering(cluster.plane)
        cluster.listen_for_reviews("127.0.0.1", 0)
        new = cluster.start_pod("moorage")

        scenario.play(cluster)

        cluster.wait(lambda: '"first"' in cluster.ask_console(old, "/workloads"), "the console")
        check_probes(cluster, "moorage", new)
        assert new.status()["binder"] == "standing by"
        old.stop()
        cluster.create(pod("after"))
        assert cluster.wait_bound("after") == "roomy"
        stop_without_complaint(cluster)
        # Only Kafka needs this one, and the webhook's right to get any namespace includes it.
        owner = rights.Right("moorage", "get", "", "namespaces", "kube-system", "")
        check_every_right_is_used(cluster, folder, but=[owner])
        cluster.apply(self.overlay)
        assert None not in cluster.ca_bundles()

    def test_users_roles_cover_their_own_queues_and_no_quota(self, cluster):
        cluster.plane.start_controllers("clusterrole-aggregation")
        for role in ("view", "edit", "admin"):
            reference = {"apiGroup": "rbac.authorization.k8s.io", "kind": "ClusterRole", "name": role}
            fields = {"roleRef": reference, "subjects": [{"kind": "User", "name": role}]}
            cluster.create(manifest("rbac.authorization.k8s.io/v1", "RoleBinding", role, **fields))

        def who_may(verb, resource, namespace="default"):
            where = {"group": "moorage.dev", "namespace": namespace}
            return [
                each for each in ("view", "edit", "admin") if rights.allowed(cluster.api, each, verb, resource, **where)
            ]

        wait_for(lambda: who_may("list", "localqueues") == ["view", "edit", "admin"], 90, "the roles to aggregate")
        wait_for(lambda: who_may("create", "localqueues") == ["edit", "admin"], 90, "the roles to aggregate")
        assert who_may("create", "localqueues", "another") == who_may("patch", "localqueues/status") == []
        assert who_may("patch", "clusterqueues", "") == who_may("create", "placementprofiles", "") == []


class TestExistingKafka(AnyOverlay):
    overlay, workloads, webhook = "existing-kafka", APART, NAME

    def test_its_lease_requests_and_no_others_have_the_priority_of_leader_election(self, cluster):
        levels = cluster.api.list("flowcontrol.apiserver.k8s.io/v1/PriorityLevelConfiguration")
        names = {each["metadata"]["uid"]: each["metadata"]["name"] for each in levels}
        lease = f"/apis/coordination.k8s.io/v1/namespaces/{NAMESPACE}/leases/moorage-binder"

        def level(method, path, body=None):
            answer = cluster.request_as("moorage-binder", method, path, body)
            assert answer.status == 200
            return names[answer.headers["X-Kubernetes-PF-PriorityLevel-UID"]]

        wait_for(lambda: level("GET", lease) == "leader-election", 30, "the FlowSchema to take effect")
        assert level("PUT", lease, cluster.api.request("GET", lease)) == "leader-election"
        assert level("GET", "/api/v1/namespaces/kube-system") == "workload-low"

    def test_a_service_logs_in_over_tls_with_the_secret_which_the_webhook_does_not_get(self, cluster, folder):
        mounting = [name for name, template in cluster.templates().items() if "moorage-kafka" in json.dumps(template)]
        assert sorted(mounting) == sorted(ON_KAFKA)
        with SecureKafka([], log_dir=folder) as kafka:
            files = {"ca.crt": kafka.ca_file.read_text(), "username": "admin", "password": password_of("admin")}
            secret = {"metadata": {"name": "moorage-kafka", "namespace": NAMESPACE}, "stringData": files}
            cluster.create({"apiVersion": "v1", "kind": "Secret", **secret})
            cluster.translations["kafka.kafka.svc:9093"] = kafka.addresses["SASL_SSL"]
            cluster.route_webhook()
            for name, process in {name: cluster.start_pod(name) for name in ("moorage-watcher", NAME)}.items():
                check_probes(cluster, name, process.wait_deciding())
            stop_without_complaint(cluster)
        cluster.apply(self.overlay)
        assert None not in cluster.ca_bundles()

    def test_the_documented_kustomization_sets_the_image_the_brokers_and_the_configuration(self, cluster, tmp_path):
        own = yaml.safe_load(documented("yaml", "images:"))
        own["resources"] = [os.path.relpath(ROOT / "site" / each, tmp_path) for each in own["resources"]]
        (tmp_path / "kustomization.yaml").write_text(json.dumps(own))
        (tmp_path / "moorage.yaml").write_text("mine")
        objects = render(cluster.plane, tmp_path)
        maps = {each["metadata"]["name"]: each["data"] for each in objects if each["kind"] == "ConfigMap"}
        specs = [each["spec"]["template"]["spec"] for each in objects if each["kind"] == "Deployment"]
        assert len(specs) == len(APART)
        for spec in specs:
            (container,), volumes = spec["containers"], {each["name"]: each for each in spec["volumes"]}
            assert container["image"] == "REGISTRY/moorage:0.1.0"
            assert maps[container["envFrom"][0]["configMapRef"]["name"]]["MOORAGE_BUS"].startswith("kafka://kafka-0")
            assert maps[volumes["config"]["configMap"]["name"]] == {"moorage.yaml": "mine"}
