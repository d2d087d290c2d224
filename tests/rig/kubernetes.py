"""A real Kubernetes control plane with no kubelets: nodes are plain objects, and pods never run."""

import json
import secrets
import shutil
from collections.abc import Sequence
from pathlib import Path
from typing import Self

import urllib3

from tests.rig import install, reaper
from tests.rig.api import Api, ApiError
from tests.rig.etcd import Etcd
from tests.rig.process import Process, free_port, run

# High enough that a client's own rate limit never decides a result.
QPS = 5000
HAS_DEVICES = tuple(map(int, install.KUBERNETES.split("."))) >= (1, 34)
# The flags for the features of dynamic resource allocation that Kubernetes 1.36 has on by default. With device taints,
# kube-scheduler 1.34 does not start unless DeviceTaintRules are served.
DEVICE_FEATURES = (
    "--feature-gates="
    "DRAPartitionableDevices=true,DRAConsumableCapacity=true,DRADeviceTaints=true,DRAExtendedResource=true",
    "--runtime-config=resource.k8s.io/v1alpha3=true",
)


class ControlPlane:
    """etcd and kube-apiserver. `with` starts them, and at its end kills them and whatever was started against them.

    Each of `flags` is a "--name=value" for the API server, and replaces the rig's own flag of that name. Its feature
    gates hold for the controllers and for kube-scheduler too.
    """

    def __init__(self, flags: Sequence[str] = (), *, log_dir: Path | None = None) -> None:
        self._programs = install.kubernetes_programs()
        self._state = reaper.scratch_directory(in_memory=True)
        self._log_dir = log_dir or reaper.scratch_directory()
        self._clients: list[Process] = []
        self._gates = [flag for flag in flags if flag.startswith("--feature-gates=")]
        port = free_port()
        self.url = f"https://127.0.0.1:{port}"
        self.token = secrets.token_hex(16)
        self.ca_file = self._state / "apiserver.crt"
        self.kubeconfig = self._state / "kubeconfig"
        self.api = Api(self.url, self.token, self.ca_file)
        self.etcd = Etcd(self._state / "etcd", self._log_dir)
        self.api_server = Process(
            "kube-apiserver", self._api_server_command(port, flags), ready=self._serving, log_dir=self._log_dir
        )

    def __enter__(self) -> Self:
        try:
            self._write_credentials()
            self.etcd.start()
            self.start_api_server()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        self.api.close()
        for process in [*self._clients, self.api_server, self.etcd]:
            process.kill()
        shutil.rmtree(self._state, ignore_errors=True)

    def start_api_server(self) -> None:
        """Start it on the same port and data as before."""
        self.api_server.start()

    def stop_api_server(self) -> None:
        # A graceful stop would wait a minute for open watches.
        self.api_server.kill()
        self.api.close()

    def compact(self) -> None:
        """Make every resourceVersion so far 410 Gone. A running API server's cache answers for them until a restart."""
        self.etcd.compact()

    def start_controllers(self, *names: str) -> Process:
        """Run kube-controller-manager with only these controllers, such as "job" and "garbagecollector"."""
        # Moorage's webhook trusts the admin, whom Moorage runs as, and a real cluster's controllers are someone else.
        config = json.loads(self.kubeconfig.read_text())
        config["users"][0]["user"] |= {"as": "controllers", "as-groups": ["system:masters"]}
        path = self._state / f"controllers-{len(self._clients)}.json"
        path.write_text(json.dumps(config))
        flags = [
            f"--kubeconfig={path}",
            f"--controllers={','.join(names)}",
            f"--kube-api-qps={QPS}",
            f"--kube-api-burst={QPS}",
            "--leader-elect=false",
            "--secure-port=0",
        ]
        manager = self._start_client("kube-controller-manager", flags)
        manager.wait_until(lambda: manager.log.count('"Started controller"') >= len(names), 90)
        return manager

    def start_scheduler(self, config: dict | None = None, *flags: str) -> Process:
        """Run kube-scheduler with `config` merged into its KubeSchedulerConfiguration, and `flags` such as "-v=4"."""
        defaults = {
            "apiVersion": "kubescheduler.config.k8s.io/v1",
            "kind": "KubeSchedulerConfiguration",
            "leaderElection": {"leaderElect": False},
            "clientConnection": {"kubeconfig": str(self.kubeconfig), "qps": QPS, "burst": QPS},
        }
        path = self._state / f"scheduler-{len(self._clients)}.json"
        path.write_text(json.dumps(_merge(defaults, config or {})))
        # Level 3 of this one source file says when the caches are full, and nothing for each pod.
        own = [f"--config={path}", "--secure-port=0", "--vmodule=server=3"]
        scheduler = self._start_client("kube-scheduler", [*own, *flags])
        scheduler.wait_until(lambda: "Handlers synced" in scheduler.log, 90)
        return scheduler

    def kubectl(self, *args: str | Path, input: str | None = None) -> str:
        own = [f"--kubeconfig={self.kubeconfig}", f"--cache-dir={self._state / 'kubectl'}"]
        return run([self._programs / "kubectl", *own, *args], input=input)

    def _start_client(self, program: str, flags: Sequence[str]) -> Process:
        name = f"{program}-{len(self._clients)}"
        process = Process(name, [self._programs / program, *flags, *self._gates], log_dir=self._log_dir)
        self._clients.append(process)
        return process.start()

    def _api_server_command(self, port: int, extra: Sequence[str]) -> list[str | Path]:
        # The server makes this key for TLS before it reads the service-account key, so no key tool is needed.
        key = self._state / "apiserver.key"
        own = [
            f"--etcd-servers={self.etcd.url}",
            f"--secure-port={port}",
            "--bind-address=127.0.0.1",
            "--advertise-address=127.0.0.1",
            "--endpoint-reconciler-type=none",
            # The server calls a webhook at its Service's cluster IP, and this keeps such calls on loopback.
            "--service-cluster-ip-range=127.0.1.0/24",
            f"--cert-dir={self._state}",
            f"--service-account-key-file={key}",
            f"--service-account-signing-key-file={key}",
            f"--service-account-issuer={self.url}",
            f"--token-auth-file={self._state / 'tokens.csv'}",
            "--authorization-mode=RBAC",
            # Without their controllers, these would refuse every pod and taint every node for good.
            "--disable-admission-plugins=ServiceAccount,TaintNodesByCondition",
        ]
        replaced = {flag.partition("=")[0] for flag in extra}
        kept = [flag for flag in own if flag.partition("=")[0] not in replaced]
        return [self._programs / "kube-apiserver", *kept, *extra]

    def _write_credentials(self) -> None:
        (self._state / "tokens.csv").write_text(f"{self.token},admin,admin,system:masters\n")
        kubeconfig = {
            "apiVersion": "v1",
            "kind": "Config",
            "clusters": [{"name": "rig", "cluster": {"server": self.url, "certificate-authority": str(self.ca_file)}}],
            "users": [{"name": "admin", "user": {"token": self.token}}],
            "contexts": [{"name": "rig", "context": {"cluster": "rig", "user": "admin"}}],
            "current-context": "rig",
        }
        self.kubeconfig.write_text(json.dumps(kubeconfig))

    def _serving(self) -> bool:
        try:
            self.api.request("GET", "/readyz")
            # The default namespace can appear a moment after the server calls itself ready.
            self.api.request("GET", "/api/v1/namespaces/default")
        except (ApiError, urllib3.exceptions.HTTPError):
            return False
        return True


def _merge(base: dict, changes: dict) -> dict:
    merged = dict(base)
    for key, value in changes.items():
        both_dicts = isinstance(value, dict) and isinstance(base.get(key), dict)
        merged[key] = _merge(base[key], value) if both_dicts else value
    return merged
