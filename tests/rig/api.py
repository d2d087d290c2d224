"""A small Kubernetes client. It shares no code with Moorage, so that a bug there cannot hide itself from a test."""

import json
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple
from urllib.parse import urlencode

import urllib3

from tests.rig.process import wait_for

THREADS = 8


class ApiError(RuntimeError):
    """The server refused a request. `status` is the HTTP status."""

    def __init__(self, status: int, message: str) -> None:
        super().__init__(f"{status}: {message}")
        self.status = status


class Resource(NamedTuple):
    api_version: str
    kind: str
    plural: str
    namespaced: bool

    def path(self, namespace: str | None, *rest: str | None) -> str:
        scope = ["namespaces", namespace] if self.namespaced and namespace else []
        return "/".join(filter(None, [_root(self.api_version), *scope, self.plural, *rest]))


def _root(api_version: str) -> str:
    return "/api/v1" if api_version == "v1" else f"/apis/{api_version}"


class Api:
    """Dicts in, dicts out. A kind is "Pod", or with its version, "batch/v1/Job", where two groups share the name."""

    def __init__(self, url: str, token: str, ca_file: Path) -> None:
        self._headers = {"Authorization": f"Bearer {token}"}
        self._url = url
        self._pool = urllib3.PoolManager(maxsize=THREADS, ca_certs=str(ca_file), retries=False, timeout=60)
        self._resources: dict[str, Resource] = {}

    def close(self) -> None:
        self._pool.clear()

    def create(self, obj: dict) -> dict:
        resource = self._resource(f"{obj['apiVersion']}/{obj['kind']}")
        return self.request("POST", resource.path(obj.get("metadata", {}).get("namespace") or "default"), obj)

    def create_all(self, objs: Iterable[dict]) -> list[dict]:
        """Create the objects in no fixed order, and return them in the order given."""
        with ThreadPoolExecutor(THREADS) as threads:
            return list(threads.map(self.create, objs))

    def get(self, kind: str, name: str, namespace: str = "default") -> dict:
        return self.request("GET", self._resource(kind).path(namespace, name))

    def list(self, kind: str, namespace: str | None = None, **query: object) -> list[dict]:
        """The objects in one namespace, or by default in all. `query` is such as fieldSelector="spec.nodeName="."""
        resource = self._resource(kind)
        items = self.request("GET", f"{resource.path(namespace)}?{urlencode(query)}")["items"]
        # The server leaves these two out of a built-in kind's list items.
        return [{"apiVersion": resource.api_version, "kind": resource.kind, **item} for item in items]

    def patch(
        self, kind: str, name: str, body: dict, namespace: str = "default", subresource: str | None = None
    ) -> dict:
        """A JSON merge patch: None removes a field, and a list replaces the whole list."""
        path = self._resource(kind).path(namespace, name, subresource)
        return self.request("PATCH", path, body, "application/merge-patch+json")

    def delete(self, kind: str, name: str, namespace: str = "default") -> dict:
        """Delete with no grace period, since no kubelet would finish the deletion."""
        # A Job's default policy orphans its pods, under a finalizer that only the garbage collector removes.
        options = {"gracePeriodSeconds": 0, "propagationPolicy": "Background"}
        return self.request("DELETE", self._resource(kind).path(namespace, name), options)

    def delete_all(self, kind: str, namespace: str = "default") -> None:
        self.request("DELETE", self._resource(kind).path(namespace), {"gracePeriodSeconds": 0})

    def request(self, method: str, path: str, body: object = None, content_type: str = "application/json"):
        """Any other call. Returns the decoded JSON, or the text of a reply that is not JSON."""
        response = self._pool.request(
            method,
            self._url + path,
            body=None if body is None else json.dumps(body).encode(),
            headers={**self._headers, "Content-Type": content_type},
        )
        is_json = response.headers.get("Content-Type", "").startswith("application/json")
        reply = response.json() if is_json else response.data.decode()
        if response.status >= 400:
            raise ApiError(response.status, f"{method} {path}: {reply.get('message', reply) if is_json else reply}")
        return reply

    def _resource(self, kind: str) -> Resource:
        # A new CRD takes a moment to reach discovery.
        return self._resources.get(kind) or wait_for(lambda: self._discover().get(kind), 10, f"the API to serve {kind}")

    def _discover(self) -> dict[str, Resource]:
        groups = self.request("GET", "/apis")["groups"]
        found = {}
        # The server lists groups and versions by preference, so the first to use a kind's name keeps it.
        for api_version in ["v1", *(version["groupVersion"] for group in groups for version in group["versions"])]:
            try:
                entries = self.request("GET", _root(api_version))["resources"]
            except ApiError as error:
                # A group is listed for a moment before it is served, and after.
                if error.status not in (404, 503):
                    raise
                continue
            for entry in entries:
                if "/" not in entry["name"]:
                    resource = Resource(api_version, entry["kind"], entry["name"], entry["namespaced"])
                    found[f"{api_version}/{resource.kind}"] = resource
                    found.setdefault(resource.kind, resource)
        self._resources = found
        return found
