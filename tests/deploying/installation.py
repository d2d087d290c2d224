"""The manifests on a real API server, with processes in the place of its containers.

They get the command, variables and files that a kubelet would give. Only paths, addresses and ports are translated.
"""

import json
import os
import re
import sys
from base64 import b64decode
from pathlib import Path

import urllib3
import yaml

from tests.live.cluster import Cluster
from tests.rig import install
from tests.rig.moorage import Moorage, bytecode_cache
from tests.rig.process import Process, free_port, run
from tests.rig.webhook import NAME, NAMESPACE, REGISTRATIONS

ROOT = Path(__file__).parents[2]
# Tells every Python of a container, the console's second process included, where the service account is mounted.
_SITE_CUSTOMIZE = """
import pathlib
from moorage.kube import credentials
credentials.SERVICE_ACCOUNT = pathlib.Path(__file__).parent
"""


class Container(Moorage):
    def __init__(self, name, command, env, log_dir):
        Process.__init__(self, name, command, env=env, log_dir=log_dir)

    def complaints(self):
        """Errors, refusals, and whatever breaks the JSON log."""
        return [
            line
            for line in self.log.splitlines()
            if not line.startswith("{") or json.loads(line)["level"] in ("error", "critical") or "forbidden" in line
        ]


class Installation(Cluster):
    def __init__(self, plane, folder):
        super().__init__(plane, folder)
        # What a pod would see, and what stands for it here.
        self.translations = {"0.0.0.0:9090": "127.0.0.1:0"}

    def apply(self, overlay):
        """A folder, or the name of one in k8s/overlays."""
        self.plane.kubectl("apply", "--server-side", "--warnings-as-errors", "-k", ROOT / "k8s/overlays" / overlay)

    def all(self, *kinds):
        return [each for kind in kinds for each in self.api.list(kind, NAMESPACE)]

    def get(self, kind, name):
        return self.api.get(kind, name, NAMESPACE)

    def templates(self):
        """Of pods, by the name of their Deployment or StatefulSet."""
        return {each["metadata"]["name"]: each["spec"]["template"] for each in self.all("Deployment", "StatefulSet")}

    def variables(self, container):
        maps = [self.get("ConfigMap", each["configMapRef"]["name"]) for each in container.get("envFrom", ())]
        own = {each["name"]: each["value"] for each in container.get("env", ())}
        return {name: value for each in maps for name, value in each["data"].items()} | own

    def files(self, volume):
        if "configMap" in volume:
            return self.get("ConfigMap", volume["configMap"]["name"])["data"]
        if "secret" in volume:
            data = self.get("Secret", volume["secret"]["secretName"])["data"]
            return {name: b64decode(value).decode() for name, value in data.items()}
        return {}

    def route_webhook(self):
        """The API server calls the Service's cluster IP at the Service's port, and only root may listen on 443."""
        port = free_port()
        manifests = (ROOT / "k8s/base/webhook.yaml").read_text().replace("port: 443", f"port: {port}")
        self.plane.kubectl("apply", "--server-side", "-f", "-", input=manifests)
        self.listen_for_reviews(self.get("Service", NAME)["spec"]["clusterIP"], port)

    def listen_for_reviews(self, address, port):
        self.translations["webhook:\n  address: 0.0.0.0"] = f"webhook:\n  address: {address}\n  port: {port}"

    def ca_bundles(self):
        webhooks = [each for kind in REGISTRATIONS for each in self.get(kind, NAME)["webhooks"]]
        return {each["clientConfig"].get("caBundle") for each in webhooks}

    def start_pod(self, deployment):
        # Each pod would have a loopback of its own.
        self.translations["port: 8090"] = f"port: {(console_port := free_port())}"
        command, env = self._moorage(deployment)
        process = Container(f"{deployment}-{len(self.processes)}", command, env, self._log_dir)
        process.console_url = f"http://127.0.0.1:{console_port}"
        self.processes.append(process)
        return process.start()

    def exec(self, deployment, *arguments):
        """As `kubectl exec deploy/NAME -- moorage ARGUMENTS`."""
        command, env = self._moorage(deployment, arguments)
        return run(command, env=env)

    def bundled_kafka(self):
        """Runs the init container, and returns the broker's process. The rig's jars stand for the image's."""
        self.translations |= {
            "moorage-kafka.moorage-system.svc:9092": (address := f"127.0.0.1:{free_port()}"),
            "0.0.0.0:9092": address,
            "127.0.0.1:9093": f"127.0.0.1:{free_port()}",
            "127.0.0.1:9094": f"127.0.0.1:{free_port()}",
            "/opt/kafka/libs": str(install.kafka_jars()),
        }
        spec = self.templates()["moorage-kafka"]["spec"]

        def command(container):
            (program, *arguments), _ = self._prepare(spec, container, self._log_dir / "kafka")
            assert program == "java"
            return [install.java(), "-XX:-UsePerfData", *arguments]

        run(command(*spec["initContainers"]))
        return Process("kafka", command(*spec["containers"]), ready="Kafka Server started", log_dir=self._log_dir)

    def request_as(self, account, method, path, body=None):
        headers = {"Authorization": f"Bearer {self._token(account)}"}
        headers |= {"Content-Type": "application/merge-patch+json"} if method == "PATCH" else {}
        with urllib3.PoolManager(ca_certs=str(self.plane.ca_file)) as pool:
            return pool.request(method, self.plane.url + path, json=body, headers=headers)

    def ask_console(self, process, path):
        """As a user who may list Jobs everywhere. Nothing until the console is ready."""
        if process.status().get("console") == "deciding":
            headers = {"Authorization": f"Bearer {self.plane.token}"}
            return urllib3.request("GET", f"{process.console_url}/api/v1{path}", headers=headers).data.decode()
        return ""

    def _token(self, account):
        path = f"/api/v1/namespaces/{NAMESPACE}/serviceaccounts/{account}/token"
        return self.api.request("POST", path, {"spec": {}})["status"]["token"]

    def _moorage(self, deployment, arguments=()):
        spec = self.templates()[deployment]["spec"]
        root = self._log_dir / f"{deployment}-{len(self.processes)}"
        (program, *own), env = self._prepare(spec, *spec["containers"], root)
        assert program == "moorage"
        (root / "token").write_text(self._token(spec["serviceAccountName"]))
        (root / "ca.crt").write_text(self.plane.ca_file.read_text())
        (root / "namespace").write_text(NAMESPACE)
        host, port = self.plane.url.removeprefix("https://").split(":")
        env |= {"KUBERNETES_SERVICE_HOST": host, "KUBERNETES_SERVICE_PORT": port, "KUBECONFIG": ""}
        (root / "sitecustomize.py").write_text(_SITE_CUSTOMIZE)
        env["PYTHONPATH"] = os.pathsep.join(filter(None, [str(root), os.environ.get("PYTHONPATH")]))
        return [sys.executable, "-P", "-m", "moorage.cli", *(arguments or own)], env | bytecode_cache()

    def _prepare(self, spec, container, root):
        """Fills its mounts under `root`, and returns its command and its variables."""
        folders = {each["mountPath"]: root / each["name"] for each in container["volumeMounts"]}
        words = {f"{path}/": f"{folder}/" for path, folder in folders.items()} | self.translations
        pattern = re.compile("|".join(map(re.escape, words)))

        def translated(text):
            return pattern.sub(lambda found: words[found[0]], text)

        volumes = {each["name"]: each for each in spec["volumes"]}
        for folder in folders.values():
            folder.mkdir(parents=True, exist_ok=True)
            for name, text in self.files(volumes.get(folder.name, {})).items():
                (folder / name).write_text(translated(text))
        command = [translated(word) for word in (*container["command"], *container["args"])]
        return command, {name: translated(value) for name, value in self.variables(container).items()}


def documented(language, containing, page="operations"):
    """The block of code in that page of the docs which has this text."""
    blocks = (ROOT / f"docs/{page}.md").read_text().split(f"```{language}\n")[1:]
    (block,) = (code for each in blocks if containing in (code := each.partition("```")[0]))
    return block


def render(plane, folder):
    return list(yaml.load_all(plane.kubectl("kustomize", folder), yaml.CSafeLoader))
