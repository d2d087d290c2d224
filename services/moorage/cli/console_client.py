"""Asks a console, with the caller's own Kubernetes token."""

import asyncio
import ssl
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager, suppress
from ipaddress import ip_address
from pathlib import Path
from typing import NamedTuple, TypeVar

import aiohttp
import msgspec
from yarl import URL

from moorage.console.errors import Status
from moorage.console.routes import PREFIX
from moorage.kube.kubeconfig import kubeconfig_paths
from moorage.kube.proxies import proxy_for
from moorage.model.errors import BadInput, Unavailable, describe

T = TypeVar("T")

# In seconds.
_TIMEOUT, _LONGEST_PAUSE = 120, 30
_TRIES = 5


class Caller(NamedTuple):
    authorization: str
    # The one that kubectl would use.
    namespace: str


async def caller_of(kubeconfig: str | None, token_file: Path | None, namespace_is_needed: bool) -> Caller:
    """With a token file, the kubeconfig is read only for its namespace, and only if there is one."""
    header = f"Bearer {_token_in(token_file)}" if token_file else ""
    has_kubeconfig = kubeconfig or any(path.exists() for path in kubeconfig_paths(None))
    if header and not (namespace_is_needed and has_kubeconfig):
        return Caller(header, "default")
    # Deferred, because importing kubernetes-asyncio is slow.
    from moorage.kube.credentials import find_credentials

    credentials = await find_credentials(kubeconfig)
    header = header or dict(credentials.access.headers).get("Authorization", "")
    if not header.lower().startswith("bearer "):
        raise BadInput(
            f"the console takes a bearer token, and {credentials.source} has none: "
            "put one in a file, such as from `kubectl create token`, and give --token-file"
        )
    return Caller(header, credentials.namespace)


def _token_in(path: Path) -> str:
    try:
        token = path.read_text().strip()
    except (OSError, UnicodeError) as error:
        raise BadInput(f"--token-file: cannot read {path}: {getattr(error, 'strerror', 'it is not text')}") from None
    if not (token and token.isascii() and token.isprintable()):
        raise BadInput(f"--token-file: {path} must have one line, with the token")
    return token


def console_url(text: str) -> URL:
    """No message quotes the text, which may have a password."""
    try:
        url = URL(text)
    except ValueError:
        url = URL()
    if url.scheme not in ("http", "https") or not url.host or url.user or url.password or url.query:
        raise BadInput("--console must be https://HOST[:PORT][/PATH], with no user, password or query")
    is_local = url.host == "localhost"
    with suppress(ValueError):
        is_local = ip_address(url.host).is_loopback
    if url.scheme == "http" and not is_local:
        raise BadInput(f"--console: your token would reach {url.host} unencrypted. Use https, or kubectl port-forward")
    return url.with_fragment(None)


class ConsoleClient:
    def __init__(self, session: aiohttp.ClientSession, url: URL) -> None:
        self._session = session
        self._url = url

    async def get(self, path: str, query: Mapping[str, str | int], shape: type[T]) -> T:
        """It waits a little for a console that is busy or starting."""
        where = f"the console at {self._url}"
        for tries_left in reversed(range(_TRIES)):
            try:
                # A redirect, as to a login page, must not take the token with it.
                asking = self._session.get(self._url / PREFIX[1:] / path, params=query, allow_redirects=False)
                async with asking as response:
                    body, pause = await response.read(), response.headers.get("Retry-After", "")
            except (aiohttp.ClientError, OSError) as error:
                raise Unavailable(f"cannot reach {where}: {describe(error)}") from None
            if not (response.status in (429, 503) and pause.isdecimal() and tries_left):
                break
            await asyncio.sleep(min(int(pause), _LONGEST_PAUSE))
        try:
            if response.status == 200:
                return msgspec.json.decode(body, type=shape)
            message = msgspec.json.decode(body, type=Status).message
        except msgspec.DecodeError:
            message = "that is not how a Moorage console answers"
        raise (BadInput if response.status == 400 else Unavailable)(f"{where} answered {response.status}: {message}")


@asynccontextmanager
async def open_console(url: URL, caller: Caller, authority: Path | None) -> AsyncIterator[ConsoleClient]:
    try:
        tls = ssl.create_default_context(cafile=authority)
    except OSError as error:
        raise BadInput(f"--console-ca: cannot use {authority}: {error.strerror}") from None
    try:
        proxy = proxy_for(url, "") if url.scheme == "https" else None
    except ValueError as error:
        raise BadInput(str(error)) from None
    async with aiohttp.ClientSession(
        connector=aiohttp.TCPConnector(ssl=tls),
        headers={"Authorization": caller.authorization},
        timeout=aiohttp.ClientTimeout(total=_TIMEOUT),
        proxy=proxy,
    ) as session:
        yield ConsoleClient(session, url)
