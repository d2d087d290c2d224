"""What the chart renders, with no server. test_overlays.py runs the same objects."""

import json
import re
import tomllib

import pytest
import yaml

from moorage.cli.bus import brokers, host_and_port
from moorage.cli.run import ServiceName
from moorage.config import load_settings
from tests.deploying.generate import CHART_CRDS, CRDS, generated_files
from tests.deploying.helm import CHART, K8S, MODES, helm, objects, template
from tests.deploying.installation import ROOT, documented
from tests.rig.install import kubernetes_programs
from tests.rig.process import ProcessError, run

pytestmark = pytest.mark.server

# Kustomize gives a namespace to kinds that it does not know to have none. The API server drops it.
CLUSTER_WIDE = ("FlowSchema", "ValidatingAdmissionPolicy", "ValidatingAdmissionPolicyBinding")


def comparable(value):
    """Without what only Helm reads. Kustomize adds blank lines to folded text, which mean nothing in CEL."""
    if isinstance(value, list):
        return list(map(comparable, value))
    if not isinstance(value, dict):
        return value
    if value.get("kind") in CLUSTER_WIDE:
        value["metadata"].pop("namespace", None)
    kept = {
        key: " ".join(each.split()) if key == "expression" else comparable(each)
        for key, each in value.items()
        if key not in ("checksum/config", "helm.sh/resource-policy")
    }
    return {key: each for key, each in kept.items() if (key, each) != ("annotations", {})}


def pods(made):
    return {
        name: each["spec"]["template"] for (kind, name), each in made.items() if kind in ("Deployment", "StatefulSet")
    }


def settings(made, folder):
    """As a pod would load them."""
    for name, text in made["ConfigMap", "moorage-config"]["data"].items():
        (folder / name).write_text(text)
    return load_settings([folder / "moorage.yaml"], live=True)


def test_the_overlays_files_are_what_make_generated_writes():
    files = generated_files() | {CHART_CRDS: CRDS.read_text()}
    assert [str(path) for path, text in files.items() if path.read_text() != text] == [], "run `make generated`"


@pytest.mark.parametrize("mode", MODES)
def test_it_makes_the_same_objects_as_the_overlay(mode):
    built = run([kubernetes_programs() / "kubectl", "kustomize", K8S / "overlays" / mode])
    unhashed = re.sub(r"\b(moorage-(config|env|kafka))-[a-z0-9]{10}$", r"\1", built, flags=re.MULTILINE)
    assert comparable(objects(template({"mode": mode}))) == comparable(objects(unhashed))


def test_there_is_a_mode_for_each_overlay_and_a_deployment_for_each_service():
    schema = json.loads((CHART / "values.schema.json").read_text())
    assert {*schema["properties"]["mode"]["enum"]} == {*MODES} == {each.name for each in (K8S / "overlays").iterdir()}
    assert set(pods(objects(template({"mode": "existing-kafka"})))) == {f"moorage-{each}" for each in ServiceName}


@pytest.mark.parametrize("mode", MODES)
def test_lint(mode):
    assert "0 chart(s) failed" in helm("lint", "--strict", CHART, values={"mode": mode})


def test_with_no_values_it_is_the_single_pod_in_moorage_system_packaged_or_not(tmp_path):
    helm("package", CHART, "--destination", tmp_path)
    version = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["version"]
    expected = objects(template({"mode": "single-pod"}, "--namespace=moorage-system"))
    assert (
        objects(helm("template", CHART)) == objects(helm("template", tmp_path / f"moorage-{version}.tgz")) == expected
    )
    assert yaml.safe_load((CHART / "Chart.yaml").read_text())["appVersion"] == version


# The second would be read as a number, were it not quoted.
@pytest.mark.parametrize("namespace", ["elsewhere", "1234"])
def test_another_namespace_is_used_throughout(namespace, tmp_path):
    usual, moved = (
        template({"mode": "bundled-kafka"}, f"--namespace={each}") for each in ("moorage-system", namespace)
    )
    assert "moorage-system" not in moved
    assert settings(objects(moved), tmp_path).webhook.namespace == namespace
    expected = json.dumps(comparable(list(objects(usual).values()))).replace("moorage-system", namespace)
    assert json.dumps(comparable(list(objects(moved).values()))).replace(f'\\"{namespace}\\"', namespace) == expected


@pytest.mark.parametrize(
    ("values", "complaint"),
    [
        ({"mode": "kafka"}, "mode.*single-pod"),
        ({"imag": {}}, "imag"),
        ({"image": {"tag": 1.10}}, "tag"),
        ({"services": {"bindr": {"replicas": 1}}}, "bindr"),
        ({"services": {"binder": {"replicas": -1}}}, "replicas"),
        ({"services": {"scorer": {"replicas": 3}}}, "replicas"),
        ({"services": {"scorer": {"minReplicas": 7}}}, "minReplicas is above its maxReplicas"),
        ({"singlePod": {"resources": {"limits": {"memory": "2GB"}}}}, "memory"),
        ({"existingKafka": {"brokers": ["kafka://a:9092"]}}, "brokers"),
        ({"existingKafka": {"brokers": []}}, "brokers"),
        ({"configuration": {"workloadKinds": [{"kind": "Sweep"}]}}, "apiVersion"),
        ({"configuration": {"webhook": {"port": 1}}}, "configuration.webhook.port is the chart's to set"),
        ({"configuration": {"console": {}}}, "configuration.console is the chart's to set"),
        ({"env": {"MOORAGE_BUS": "memory"}}, "env.MOORAGE_BUS is the chart's to set"),
        ({"files": {"moorage.yaml": ""}}, "files cannot replace moorage.yaml"),
        ({"mode": "bundled-kafka", "networkPolicies": {"enabled": False}}, "its broker has no password"),
    ],
)
def test_bad_values_are_refused_by_name(values, complaint):
    with pytest.raises(ProcessError, match=complaint):
        template(values)


def test_kubernetes_own_namespace_and_a_version_too_old_are_refused():
    with pytest.raises(ProcessError, match="needs a namespace of its own"):
        template({}, "--namespace=kube-system")
    with pytest.raises(ProcessError, match="kubeVersion"):
        template({}, "--kube-version=1.29.9")
    assert template({}, "--kube-version=1.30.4-eks-a737599")


def test_the_documented_values_set_the_image_the_brokers_and_the_configuration(tmp_path):
    made = objects(template(yaml.safe_load(documented("yaml", "mode: existing-kafka"))))
    assert {each["spec"]["containers"][0]["image"] for each in pods(made).values()} == {"REGISTRY/moorage:0.1.0"}
    bus = made["ConfigMap", "moorage-env"]["data"]["MOORAGE_BUS"]
    assert brokers(bus) == "kafka-0.example.com:9093,kafka-1.example.com:9093"
    loaded = settings(made, tmp_path)
    assert (loaded.topic_prefix, loaded.kafka.sasl.mechanism) == ("prod.", "SCRAM-SHA-512")
    assert loaded.queueing.fair_sharing


def test_moorage_loads_the_configuration_with_its_scheduler_part_and_its_files(tmp_path):
    values = {
        "configuration": {"window": 20_000_000, "webhook": {"trustedUsers": ["ci"]}, "policyModules": ["own.py"]},
        "schedulerConfiguration": {"profiles": [{"schedulerName": "batch"}]},
        "files": {"own.py": (ROOT / "examples/shortest-first/shortest_first.py").read_text()},
        "listenAddress": "::",
    }
    loaded = settings(made := objects(template(values)), tmp_path)
    assert (loaded.window, [each.name for each in loaded.profiles]) == (20_000_000, ["batch"])
    assert (loaded.webhook.address, loaded.webhook.trusted_users) == ("::", ("ci",))
    assert (tmp_path / "own.py").read_text() == values["files"]["own.py"]
    assert host_and_port("", made["ConfigMap", "moorage-env"]["data"]["MOORAGE_LISTEN"]) == ("::", 9090)


def test_a_kafka_with_a_public_certificate_no_login_and_an_odd_port(tmp_path):
    kafka = {"brokers": ["a:9092", "b:19092"], "secretName": "", "tls": {"caFile": None}, "sasl": None}
    made = objects(template({"mode": "existing-kafka", "existingKafka": kafka}))
    loaded = settings(made, tmp_path).kafka
    assert (loaded.tls.ca_file, loaded.sasl) == (None, None)
    assert "secret" not in json.dumps(pods(made))
    assert {"ports": [{"port": 19092}]} in made["NetworkPolicy", "moorage-to-kafka"]["spec"]["egress"]


def test_a_kind_of_ones_own_gets_its_rights_and_its_webhook_rules(tmp_path):
    configuration = yaml.safe_load(documented("yaml", "kind: Sweep", "kinds"))
    made = objects(template({"configuration": configuration}))
    assert "Sweep" in [each.kind for each in settings(made, tmp_path).adapters]
    verbs, hooks = {}, []
    for (_, name), each in made.items():
        for rule in each.get("rules", ()):
            if (rule["apiGroups"], rule["resources"]) == (["example.com"], ["sweeps"]):
                verbs[name] = rule["verbs"]
        hooks += [hook["name"] for hook in each.get("webhooks", ()) if "sweeps/scale" in json.dumps(hook["rules"])]
    assert verbs == {
        "moorage-watcher": ["list", "watch"],
        "moorage-binder": ["patch"],
        "moorage-webhook": ["get"],
        "moorage-view-workloads": ["get", "list", "watch"],
    }
    assert hooks == ["operated.moorage.dev", "operated-unmarked.moorage.dev"] * 2


def test_each_value_for_pods_reaches_them():
    volume, mount = {"name": "extra", "emptyDir": {}}, {"name": "extra", "mountPath": "/extra"}
    placement = {
        "nodeSelector": {"kubernetes.io/os": "linux", "pool": "system"},
        "tolerations": [{"key": "system", "operator": "Exists"}],
        "affinity": {"podAntiAffinity": {}},
    }
    values = placement | {
        "mode": "bundled-kafka",
        "image": {"tag": "2", "pullPolicy": "Always", "pullSecrets": ["login"]},
        "services": {
            "binder": {"imageTag": "1", "replicas": 0, "resources": {"limits": {"memory": "8Gi"}}},
            "scorer": {"maxReplicas": 12},
        },
        "bundledKafka": {"storage": "1Ti", "storageClassName": "fast"},
        "podAnnotations": {"prometheus.io/scrape": "false"},
        "extraVolumes": [volume],
        "extraVolumeMounts": [mount],
        "networkPolicies": {"extraEgress": [{"ports": [{"port": 3128}]}]},
    }
    made = objects(template(values))
    for name, pod in pods(made).items():
        assert (placement | {"imagePullSecrets": [{"name": "login"}]}).items() <= pod["spec"].items()
        if name != "moorage-kafka":
            (container,) = pod["spec"]["containers"]
            assert container["image"] == ("moorage:1" if name == "moorage-binder" else "moorage:2")
            assert (container["imagePullPolicy"], container["volumeMounts"][-1]) == ("Always", mount)
            assert (pod["spec"]["volumes"][-1], pod["metadata"]["annotations"]["prometheus.io/scrape"]) == (
                volume,
                "false",
            )
    binder = made["Deployment", "moorage-binder"]["spec"]
    limits = binder["template"]["spec"]["containers"][0]["resources"]["limits"]
    assert (binder["replicas"], limits) == (0, {"cpu": "2", "memory": "8Gi"})
    assert made["HorizontalPodAutoscaler", "moorage-scorer"]["spec"]["maxReplicas"] == 12
    (claim,) = (each["spec"] for each in made["StatefulSet", "moorage-kafka"]["spec"]["volumeClaimTemplates"])
    assert (claim["storageClassName"], claim["resources"]["requests"]) == ("fast", {"storage": "1Ti"})
    assert made["NetworkPolicy", "moorage-services"]["spec"]["egress"][-1] == {"ports": [{"port": 3128}]}


@pytest.mark.parametrize(("mode", "pod"), [("single-pod", "moorage"), ("existing-kafka", "moorage-console")])
def test_the_console_leaves_loopback_only_with_a_certificate_or_a_proxy(mode, pod, tmp_path):
    def rendered(**console):
        return objects(template({"mode": mode, "console": console}))

    assert settings(rendered(), tmp_path).console.on_loopback
    proxied = settings(rendered(behindProxy=True), tmp_path).console
    assert (proxied.address, proxied.behind_proxy, proxied.cert_file) == ("0.0.0.0", True, "")

    secure = settings(made := rendered(tlsSecretName="certificate"), tmp_path).console
    assert (secure.address, secure.behind_proxy) == ("0.0.0.0", False)
    assert [name for name, each in pods(made).items() if '"certificate"' in json.dumps(each)] == [pod]
    mount = pods(made)[pod]["spec"]["containers"][0]["volumeMounts"][-1]["mountPath"]
    assert (secure.cert_file, secure.key_file) == (f"{mount}/tls.crt", f"{mount}/tls.key")

    without = rendered(enabled=False)
    assert settings(without, tmp_path).console is None
    assert "console" not in json.dumps(
        [each for (kind, _), each in without.items() if kind != "CustomResourceDefinition"]
    )


def test_the_crds_and_the_network_policies_can_be_left_out():
    values = {"mode": "existing-kafka", "crds": {"install": False}, "networkPolicies": {"enabled": False}}
    left_out = objects(template({"mode": "existing-kafka"})).keys() - objects(template(values)).keys()
    assert {kind for kind, _ in left_out} == {"CustomResourceDefinition", "NetworkPolicy"}
    assert not {kind for kind, _ in left_out} & {kind for kind, _ in objects(template(values))}


@pytest.mark.parametrize("change", [{"configuration": {"window": 8}}, {"env": {"MOORAGE_LOG_LEVEL": "debug"}}])
def test_a_change_of_settings_rolls_moorages_pods_and_not_the_broker(change):
    before, after = (pods(objects(template({"mode": "bundled-kafka"} | each))) for each in ({}, change))
    assert [name for name in before if before[name] == after[name]] == ["moorage-kafka"]
