"""HTTP to the API server, as bytes.

kubernetes-asyncio's generated methods and models are bypassed for their CPU cost.
"""

from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime
from typing import TYPE_CHECKING, NamedTuple, TypeVar

import aiohttp
import msgspec
from yarl import URL

from moorage.model.errors import Unavailable, describe

if TYPE_CHECKING:
    from moorage.kube.credentials import Credentials

T = TypeVar("T")

JSON = "application/json"
# In seconds. The server gives up on a request after 60.
CONNECT_TIMEOUT = 10.0
REQUEST_TIMEOUT = 65.0
LONGEST_RETRY_AFTER = 600.0

# As for kube-scheduler, compressing a list would cost the server more than sending it.
_HEADERS = {"Accept": JSON, "Accept-Encoding": "identity", "User-Agent": "moorage"}
# Large enough for a watch event with the largest object that etcd stores.
_READ_BUFFER = 2**21
_FAILURES = (aiohttp.ClientError, OSError)


class Request(NamedTuple):
    method: str
    # The path includes the query, and is already URL-encoded.
    path: str
    body: bytes | None = None
    content_type: str = JSON
    # Added to the usual ones, or put in their place.
    headers: Mapping[str, str] = {}


class Answer(NamedTuple):
    status: int
    body: bytes
    etag: str = ""


class Status(msgspec.Struct, frozen=True):
    """How the server explains a failure."""

    code: int = 0
    message: str = ""


class Refused(Unavailable):
    """The server answered, with a failure."""

    def __init__(self, url: str, status: Status, retry_after: float | None = None) -> None:
        super().__init__(f"the Kubernetes API server at {url} answered {status.code}: {status.message}")
        self.status = status
        # Seconds that the server asked us to wait.
        self.retry_after = retry_after


def collection(api_version: str, plural: str, namespace: str = "") -> str:
    root = "/api/v1" if api_version == "v1" else f"/apis/{api_version}"
    return f"{root}/namespaces/{namespace}/{plural}" if namespace else f"{root}/{plural}"


class Connection:
    """A pool of connections. Calls raise `Refused` for an error status, and `Unavailable` when there is no answer."""

    def __init__(self, credentials: "Credentials") -> None:
        self.url = credentials.access.server
        self._credentials = credentials
        self._timeout = aiohttp.ClientTimeout(total=REQUEST_TIMEOUT, connect=CONNECT_TIMEOUT)
        self._session = aiohttp.ClientSession(connector=aiohttp.TCPConnector(limit=0), read_bufsize=_READ_BUFFER)

    @property
    def locked_out(self) -> bool:
        return self._credentials.locked_out

    async def aclose(self) -> None:
        await self._session.close()

    async def call(self, request: Request) -> Answer:
        try:
            async with await self._open(request, self._timeout) as response:
                return Answer(response.status, await response.read(), response.headers.get("ETag", ""))
        except _FAILURES as error:
            raise self._unreachable(error) from None

    async def fetch(self, request: Request, shape: type[T], *expected: int) -> T | None:
        """The object that the server answers with. None if it fails with one of the `expected` statuses."""
        try:
            return msgspec.json.decode((await self.call(request)).body, type=shape)
        except Refused as refusal:
            if refusal.status.code in expected:
                return None
            raise
        except msgspec.DecodeError as error:
            raise Unavailable(f"the Kubernetes API server at {self.url} sent an unreadable object: {error}") from None

    @asynccontextmanager
    async def stream(self, path: str, silence: float) -> AsyncIterator[AsyncIterator[bytes]]:
        """Gives the answer as it arrives. After `silence` seconds without a byte, the connection counts as dead."""
        timeout = aiohttp.ClientTimeout(total=None, connect=CONNECT_TIMEOUT, sock_read=silence)
        try:
            async with await self._open(Request("GET", path), timeout) as response:
                try:
                    yield response.content.iter_any()
                finally:
                    # A half-read connection cannot be reused, and a graceful TLS shutdown might outlast the process.
                    if response.connection and response.connection.transport:
                        response.connection.transport.abort()
        except _FAILURES as error:
            raise self._unreachable(error) from None

    async def _open(self, request: Request, limits: aiohttp.ClientTimeout) -> aiohttp.ClientResponse:
        """If the credentials are rejected, or the server is not trusted, tries once more with newer ones."""
        credentials = self._credentials
        used = credentials.access
        try:
            return await self._send(request, limits)
        except (Refused, aiohttp.ClientConnectorCertificateError) as error:
            if isinstance(error, Refused) and error.status.code != 401:
                raise
            if credentials.access == used:
                await credentials.refresh(rejected=isinstance(error, Refused))
            if credentials.access == used:
                raise
        return await self._send(request, limits)

    async def _send(self, request: Request, limits: aiohttp.ClientTimeout) -> aiohttp.ClientResponse:
        credentials = self._credentials
        access = credentials.access
        headers = {**_HEADERS, "Content-Type": request.content_type, **request.headers}
        try:
            response = await self._session.request(
                request.method,
                URL(self.url + request.path, encoded=True),
                data=request.body,
                headers=(*headers.items(), *access.headers),
                timeout=limits,
                allow_redirects=False,
                proxy=access.proxy,
                ssl=credentials.tls,
                server_hostname=access.server_name,
            )
        except aiohttp.ClientConnectorCertificateError:
            credentials.note_rejected()
            raise
        if response.status == 401:
            credentials.note_rejected()
        else:
            credentials.note_accepted()
        if response.status < 300:
            return response
        async with response:
            message = _message(await response.read()) or response.reason or ""
        raise Refused(self.url, Status(response.status, message), _retry_after(response.headers))

    def _unreachable(self, error: Exception) -> Unavailable:
        return Unavailable(f"cannot reach the Kubernetes API server at {self.url}: {describe(error)}")


def _message(body: bytes) -> str:
    try:
        return msgspec.json.decode(body, type=Status).message
    except msgspec.DecodeError:
        # A proxy or a load balancer answered.
        return ""


def _retry_after(headers: Mapping[str, str]) -> float | None:
    value = headers.get("Retry-After", "")
    try:
        if value.isdigit():
            seconds = float(value)
        else:
            # The value is a date. Compare it with the server's clock if the server sent its time.
            now = parsedate_to_datetime(headers["Date"]) if "Date" in headers else datetime.now(UTC)
            seconds = parsedate_to_datetime(value).timestamp() - now.timestamp()
    except ValueError:
        return None
    return min(max(seconds, 0.0), LONGEST_RETRY_AFTER)
