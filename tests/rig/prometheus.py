"""A real Prometheus on loopback, which scrapes nothing and is given its samples."""

import json
import struct
from collections.abc import Mapping, Sequence
from pathlib import Path

import cramjam
import urllib3

from tests.rig.install import prometheus_program
from tests.rig.process import Process, free_port


class Prometheus(Process):
    """It does not start if it cannot read `rules`."""

    def __init__(self, rules: Path, directory: Path) -> None:
        address = f"127.0.0.1:{free_port()}"
        self._url = f"http://{address}/api/v1"
        config = directory / "prometheus.yaml"
        # It must not evaluate the rules itself: what it wrote would make the given samples too old.
        config.write_text(json.dumps({"global": {"evaluation_interval": "100y"}, "rule_files": [str(rules)]}))
        command = [
            prometheus_program(),
            f"--config.file={config}",
            f"--storage.tsdb.path={directory / 'data'}",
            f"--web.listen-address={address}",
            "--web.enable-remote-write-receiver",
        ]
        super().__init__("prometheus", command, ready="Server is ready", log_dir=directory)

    def write(self, series: Sequence[tuple[Mapping[str, str], Mapping[int, float]]]) -> None:
        """Each is its labels, and its values by second. None may be older than those written before."""
        request = b"".join(_field(1, _series(labels, values)) for labels, values in series)
        response = urllib3.request(
            "POST", f"{self._url}/write", body=bytes(cramjam.snappy.compress_raw(request)), timeout=60
        )
        assert response.status == 204, response.data

    def get(self, path: str, **query: object) -> dict:
        answer = urllib3.request("GET", f"{self._url}/{path}", fields=query, timeout=60).json()
        assert answer["status"] == "success", (query, answer)
        return answer["data"]


def _series(labels: Mapping[str, str], values: Mapping[int, float]) -> bytes:
    """The protobuf of remote write. A sample is a double in field 1, and milliseconds in field 2."""
    pairs = (_field(1, name.encode()) + _field(2, value.encode()) for name, value in sorted(labels.items()))
    samples = (struct.pack("<BdB", 0x09, value, 0x10) + _varint(second * 1000) for second, value in values.items())
    return b"".join([*(_field(1, pair) for pair in pairs), *(_field(2, sample) for sample in samples)])


def _field(number: int, data: bytes) -> bytes:
    return bytes([number << 3 | 2]) + _varint(len(data)) + data


def _varint(number: int) -> bytes:
    return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + _varint(number >> 7)
