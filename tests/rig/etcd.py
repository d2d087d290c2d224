"""One etcd member for an API server to store its objects in."""

import base64
from pathlib import Path

import urllib3

from tests.rig import install
from tests.rig.process import Process, free_port


class Etcd(Process):
    def __init__(self, data: Path, log_dir: Path) -> None:
        self.url = f"http://127.0.0.1:{free_port()}"
        peer_url = f"http://127.0.0.1:{free_port()}"
        command = [
            install.kubernetes_programs() / "etcd",
            f"--data-dir={data}",
            f"--listen-client-urls={self.url}",
            f"--advertise-client-urls={self.url}",
            f"--listen-peer-urls={peer_url}",
            f"--initial-advertise-peer-urls={peer_url}",
            f"--initial-cluster=default={peer_url}",
            # A lone member still sits out an election timeout before it serves.
            "--heartbeat-interval=20",
            "--election-timeout=100",
        ]
        super().__init__("etcd", command, ready="ready to serve client requests", log_dir=log_dir)

    def compact(self) -> None:
        """Forget every revision so far."""
        # A watch from revision N needs only N + 1, so it takes two writes to put the latest out of reach.
        for _ in range(2):
            written = self._call("put", {"key": base64.b64encode(b"/rig/compact").decode()})
        self._call("compaction", {"revision": written["header"]["revision"], "physical": True})

    def _call(self, method: str, body: dict) -> dict:
        response = urllib3.request("POST", f"{self.url}/v3/kv/{method}", json=body, timeout=60)
        if response.status != 200:
            raise self._error(f"refused {method}: {response.data.decode()}")
        return response.json()
