"""The HTTP server. No request is ever logged, nor any part of one, since it has a token."""

import asyncio
import logging
import re
import time
from collections import Counter
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from contextlib import asynccontextmanager, contextmanager
from functools import partial
from math import ceil
from ssl import SSLContext
from typing import TYPE_CHECKING

import msgspec
from aiohttp import web

from moorage.console import answers
from moorage.console.access import Access, User
from moorage.console.errors import Refused
from moorage.console.limits import Allowance
from moorage.console.pages import Pages
from moorage.console.privacy import as_seen_from
from moorage.console.questions import Question
from moorage.console.routes import PREFIX, ROUTES, Route
from moorage.console.view import View
from moorage.model.errors import Unavailable
from moorage.model.meta import LONGEST_NAME, Struct
from moorage.rules.field_validation import DNS_LABEL

if TYPE_CHECKING:
    from moorage.console.history.archive import Archive

logger = logging.getLogger(__name__)
# aiohttp quotes a request that it cannot parse, headers and all.
_unlogged = logging.getLogger(f"{__name__}.aiohttp")
_unlogged.disabled = True

_HEADERS = {
    # plotly sets styles inline.
    "Content-Security-Policy": "default-src 'none'; script-src 'self'; style-src 'self' 'unsafe-inline'; "
    "connect-src 'self'; img-src 'self' data: blob:; base-uri 'none'; form-action 'none'; frame-ancestors 'none'",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "no-referrer",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Cross-Origin-Opener-Policy": "same-origin",
    "Server": "moorage",
}
_BEARER = re.compile(r"Bearer +([!-~]+)", re.IGNORECASE)
_LOOPBACK_HOST = re.compile(r"(127\.0\.0\.1|localhost|\[::1\])(:\d+)?")
# In bytes. Some identity providers' tokens are over 8 KiB.
_LONGEST_LINE, _LONGEST_HEADER, _LARGEST_BODY = 4096, 16384, 1024
_MOST_OPEN = 32
# So many namespaces are tried when someone who may not read them all signs in. They can type any other.
_MOST_TRIED = 100


class Session(Struct, frozen=True):
    """What the pages need to know before they ask anything."""

    user: str
    all_namespaces: bool
    # Those that have a LocalQueue, and that the user is known to have the right to read.
    namespaces: list[str]
    history: bool
    # What the console reads, in words.
    source: str


class Server:
    def __init__(self, view: View, archive: "Archive | None", access: Access, source: str) -> None:
        self._view, self._archive, self._access, self._source = view, archive, access, source
        self._pages = Pages()
        self._requests = Allowance("requests", 30, 200)
        self._seconds = Allowance("costly requests", 0.5, 15)
        self._downloads = Allowance("downloads", 30, 300)
        self._open = Counter[str]()

    @asynccontextmanager
    async def listening(self, address: str, port: int, tls: SSLContext | None = None) -> AsyncIterator[str]:
        """Gives its URL."""
        app = web.Application(middlewares=[self._guarded], client_max_size=_LARGEST_BODY)
        for route in ROUTES:
            app.router.add_get(PREFIX + route.path, partial(self._answer, route, route.question))
        app.router.add_get("/session", self._session)
        for path, name in {"/": "index.html", **{f"/static/{name}": name for name in self._pages.names}}.items():
            app.router.add_get(path, partial(self._file, name))
        if self._access.login == "key":
            app.router.add_post("/", self._launch)
        runner = web.AppRunner(
            app,
            access_log=None,
            logger=_unlogged,
            keepalive_timeout=75,
            shutdown_timeout=0.1,
            max_line_size=_LONGEST_LINE,
            max_field_size=_LONGEST_HEADER,
            auto_decompress=False,
        )
        await runner.setup()
        try:
            try:
                await web.TCPSite(runner, address, port, ssl_context=tls).start()
            except OSError as error:
                raise Unavailable(f"the console cannot listen on {address}:{port}: {error.strerror or error}") from None
            host = f"[{address}]" if ":" in address else address
            yield f"http{'s' * bool(tls)}://{host}:{runner.addresses[0][1]}/"
        finally:
            await runner.cleanup()

    @web.middleware
    async def _guarded(
        self, request: web.Request, handler: Callable[[web.Request], Awaitable[web.StreamResponse]]
    ) -> web.StreamResponse:
        try:
            # A web site can point its own name at this machine, and the browser would then take the two for one.
            if self._access.login == "key" and not _LOOPBACK_HOST.fullmatch(request.host):
                raise Refused(403, "this console answers only to 127.0.0.1 and localhost")
            if request.match_info.http_exception:
                await self._user(request)
            response = await handler(request)
        except Refused as refusal:
            response = self._refusal(refusal)
        except web.HTTPException as error:
            response = self._refusal(Refused(error.status, error.reason.lower()))
        except Exception:
            logger.exception("the console failed to answer")
            response = self._refusal(Refused(500, "the console failed to answer, and its log says why"))
        response.headers.update(_HEADERS)
        response.headers.setdefault("Cache-Control", "no-store")
        return response

    def _refusal(self, refusal: Refused) -> web.Response:
        response = _json(refusal.status, refusal.status.code)
        if refusal.retry_after:
            response.headers["Retry-After"] = str(ceil(refusal.retry_after))
        if refusal.status.code == 401:
            response.headers["WWW-Authenticate"] = f'Bearer realm="{self._access.login}"'
        return response

    async def _user(self, request: web.Request) -> User:
        if not (bearer := _BEARER.fullmatch(request.headers.get("Authorization", ""))):
            raise Refused(401, "send a token in the header Authorization: Bearer TOKEN")
        if (user := await self._access.identify(bearer[1], request.remote or "")) is None:
            raise Refused(401, "the token is not valid, or has expired")
        self._requests.take(user.name)
        if request.body_exists:
            raise Refused(413, "the console is read-only, so a request has no body")
        return user

    async def _answer(self, route: Route, kind: type[Question], request: web.Request) -> web.Response:
        user, named = await self._user(request), request.match_info
        namespace = named.get("namespace")
        if not (namespace is None or DNS_LABEL.fullmatch(namespace)) or any(
            len(e) > LONGEST_NAME for e in named.values()
        ):
            raise Refused(400, "the path has a name that no namespace or workload can have")
        if not await self._access.may_read(user, namespace):
            where = f"namespace {namespace}" if namespace else "all namespaces"
            raise Refused(403, f"{user.name} may not list Jobs in {where}")
        try:
            question = msgspec.convert(dict(request.query), kind, strict=False)
        except msgspec.ValidationError as error:
            raise Refused(400, f"bad parameter: {error}") from None
        sees_all = namespace is None or await self._access.may_read(user, None)
        asking = answers.Asking(self._view, self._archive, namespace, named.get("kind", ""), named.get("name", ""))
        with self._metered(user, waits=route.answer is answers.changes):
            answer = await route.answer(asking, question)
            if namespace and not sees_all:
                known = self._view.scene().namespaces | (self._archive.namespaces if self._archive else set())
                answer = as_seen_from(namespace, answer, known)
            return _json(answer)

    @contextmanager
    def _metered(self, user: User, *, waits: bool) -> Iterator[None]:
        """Charges the CPU time that passes, unless the request only `waits` while others work."""
        if self._open[user.name] >= _MOST_OPEN:
            raise Refused(429, f"too many requests at once: {_MOST_OPEN} are open", retry_after=1)
        if not waits:
            self._seconds.check(user.name)
        self._open[user.name] += 1
        started = time.process_time()
        try:
            yield
        finally:
            self._open -= Counter([user.name])
            self._seconds.charge(user.name, 0 if waits else time.process_time() - started)

    async def _session(self, request: web.Request) -> web.Response:
        user = await self._user(request)
        scene = self._view.scene()
        names = {id.partition("/")[0] for id in scene.state.local_queues} | {scene.snapshot.namespace or ""}
        if not (sees_all := await self._access.may_read(user, None)):
            tried = sorted(names - {""}, key=lambda name: (name not in user.name.split(":"), name))[:_MOST_TRIED]
            allowed = await asyncio.gather(*(self._access.may_read(user, e) for e in tried), return_exceptions=True)
            names = {name for name, may in zip(tried, allowed, strict=True) if may is True}
        return _json(Session(user.name, sees_all, sorted(names - {""}), self._archive is not None, self._source))

    async def _file(self, name: str, request: web.Request) -> web.Response:
        self._downloads.take(request.remote or "")
        return self._pages.response(name, request)

    async def _launch(self, request: web.Request) -> web.Response:
        """Takes the key from the form with which `moorage console` opens a browser, so that no URL has it."""
        key = (await request.read()).decode("ascii", "ignore").removeprefix("key=")
        if not await self._access.identify(key, ""):
            raise Refused(401, "the key is not valid")
        return self._pages.with_key(key)


def _json(answer: object, status: int = 200) -> web.Response:
    return web.Response(body=msgspec.json.encode(answer), status=status, content_type="application/json")
