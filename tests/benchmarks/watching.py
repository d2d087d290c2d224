"""Times what happens on the API server, taking as little as possible from the contenders' cores."""

import threading
from time import monotonic, sleep

import msgspec
import urllib3

PODS, JOBS = "/api/v1/pods", "/apis/batch/v1/jobs"
# Small, and no contender asks for it, so none shares the server's work of encoding it.
_METADATA_ONLY = "application/json;as=PartialObjectMetadata;g=meta.k8s.io;v=v1"
# Seconds with no progress after which a run has failed.
STALL = 300
# Seconds with no new Event after which no more are expected.
EVENTS_QUIET = 3


class _Metadata(msgspec.Struct, rename="camel"):
    name: str = ""
    resource_version: str = ""
    generation: int = 0


class _Object(msgspec.Struct):
    metadata: _Metadata


class _Change(msgspec.Struct):
    type: str
    object: _Object


class Watch:
    """`times` has, by name, when each object first changed so as to match. Its thread ends with the API server."""

    def __init__(self, plane, path, selector="", change="MODIFIED", generation=0):
        self.times = {}
        self._change, self._generation = change, generation
        self._failure = None
        self._version = plane.api.request("GET", f"{path}?limit=1")["metadata"]["resourceVersion"]
        headers = {"Authorization": f"Bearer {plane.token}", "Accept": _METADATA_ONLY}
        pool = urllib3.PoolManager(ca_certs=str(plane.ca_file), headers=headers, retries=False)

        def connect():
            fields = {"watch": "1", "fieldSelector": selector, "resourceVersion": self._version}
            response = pool.request("GET", plane.url + path, fields=fields, preload_content=False)
            assert response.status == 200, response.data
            return response

        threading.Thread(target=self._follow, args=(connect(), connect), daemon=True).start()

    def wait(self, count, processes):
        """The times of the first and the last."""
        seen, since = 0, monotonic()
        while len(self.times) < count:
            if self._failure:
                raise self._failure
            for process in processes:
                assert process.alive, f"{process.name} has ended:\n{process.log[-4000:]}"
            if len(self.times) > seen:
                seen, since = len(self.times), monotonic()
            assert monotonic() - since < STALL, f"stalled at {seen} of {count}"
            sleep(0.02)
        return min(self.times.values()), max(self.times.values())

    def _follow(self, response, connect):
        try:
            while True:
                self._read(response)
                # The server ends a watch that falls behind.
                response = connect()
        except Exception as error:
            self._failure = error

    def _read(self, response):
        decoder, unfinished = msgspec.json.Decoder(_Change), b""
        for chunk in response.stream():
            now = monotonic()
            *lines, unfinished = (unfinished + chunk).split(b"\n")
            for line in lines:
                change = decoder.decode(line)
                assert change.type != "ERROR", line
                metadata = change.object.metadata
                self._version = metadata.resource_version
                if change.type == self._change and metadata.generation >= self._generation:
                    self.times.setdefault(metadata.name, now)


def bindings(plane):
    return Watch(plane, PODS, "spec.nodeName!=", "ADDED")


def event_counts(plane):
    """Yields the number of Events now, and whenever it has grown. The server has no cache to watch them from."""
    count, since = None, monotonic()
    while monotonic() - since < EVENTS_QUIET:
        page = plane.api.request("GET", "/api/v1/namespaces/default/events?limit=1")
        if (now := len(page["items"]) + page["metadata"].get("remainingItemCount", 0)) != count:
            count, since = now, monotonic()
            yield count
        sleep(0.2)
