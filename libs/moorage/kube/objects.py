"""Reads and writes single objects as plain JSON with all their fields, so that an update keeps what others have set."""

import msgspec

from moorage.kube.connection import Connection, Request, collection
from moorage.model.meta import Json


class Objects:
    """Each call raises `Unavailable` when there is no clear answer."""

    def __init__(self, connection: Connection) -> None:
        self._fetch = connection.fetch

    async def read(self, api_version: str, plural: str, name: str, namespace: str = "") -> Json | None:
        return await self._fetch(Request("GET", f"{collection(api_version, plural, namespace)}/{name}"), Json, 404)

    async def write(self, plural: str, content: Json) -> Json | None:
        """Replaces the object, or creates it if it has no resourceVersion. None if someone else wrote first."""
        metadata, body = content["metadata"], msgspec.json.encode(content)
        path = collection(content["apiVersion"], plural, metadata.get("namespace", ""))
        if "resourceVersion" in metadata:
            return await self._fetch(Request("PUT", f"{path}/{metadata['name']}", body), Json, 404, 409)
        return await self._fetch(Request("POST", path, body), Json, 409)

    async def username(self) -> str:
        """The user that the API server authenticates this client as."""
        path = collection("authentication.k8s.io/v1", "selfsubjectreviews")
        review = await self._fetch(Request("POST", path, b"{}"), Json)
        assert review is not None
        return str(review["status"]["userInfo"]["username"])
