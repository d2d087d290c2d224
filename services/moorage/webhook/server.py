"""The HTTPS server. Answering writes nothing, so a dry run is like any other request."""

import asyncio
import logging
from collections.abc import Awaitable, Callable
from functools import partial
from typing import TypeVar

import msgspec
from aiohttp import web

from moorage.config.settings import Settings
from moorage.config.webhook import WebhookSettings
from moorage.kube.client import Client
from moorage.model.errors import Unavailable
from moorage.model.meta import Json
from moorage.webhook import checks
from moorage.webhook.mirrors import Namespaces
from moorage.webhook.patches import patch_for
from moorage.webhook.profiles import Profiles
from moorage.webhook.review import Context, Request, Review
from moorage.webhook.tls import GivenFiles, SharedSecret, Tls

logger = logging.getLogger(__name__)

T = TypeVar("T")

# A review holds an object twice, and the API server takes objects of up to 3 MiB.
_LARGEST_REVIEW = 16 * 2**20
_RETRY_SECONDS = 1.0


class Webhook:
    name = "webhook"

    def __init__(self, settings: Settings, kubernetes: Client) -> None:
        self._settings = settings
        self._own = own = settings.webhook or WebhookSettings()
        self._kubernetes = kubernetes
        self._namespaces = Namespaces(kubernetes)
        self._profiles = Profiles(kubernetes, self._namespaces)
        self._mirrors = (*self._namespaces.mirrors, self._profiles.mirror)
        self._tls = tls = Tls()
        self._certificates = GivenFiles(own, tls) if own.cert_file else SharedSecret(own, tls, kubernetes.objects)
        self._trusted = set(own.trusted_users)
        self._listening = False

    def status(self) -> dict[str, str]:
        return {self.name: "deciding" if self._listening else "starting"}

    async def run(self) -> None:
        """For ever. It listens only once it can answer rightly."""
        try:
            async with asyncio.TaskGroup() as tasks:
                for mirror in self._mirrors:
                    tasks.create_task(mirror.follow(self._kubernetes))
                self._trusted |= {await _persist(self._kubernetes.objects.username)} - {"system:anonymous"}
                await _persist(self._certificates.refresh)
                tasks.create_task(self._keep_certificates())
                for mirror in self._mirrors:
                    await mirror.listed.wait()
                await self._listen()
        except* Unavailable as errors:
            raise errors.exceptions[0] from None

    async def _keep_certificates(self) -> None:
        while True:
            await asyncio.sleep(self._certificates.period)
            await _persist(self._certificates.refresh)

    async def _listen(self) -> None:
        app = web.Application(client_max_size=_LARGEST_REVIEW)
        app.router.add_post("/mutate", partial(self._answer, _mutation))
        app.router.add_post("/validate", partial(self._answer, _verdict))
        runner = web.AppRunner(app, access_log=None, shutdown_timeout=1)
        await runner.setup()
        try:
            address, port = self._own.address, self._own.port
            try:
                await web.TCPSite(runner, address, port, ssl_context=self._tls.context).start()
            except OSError as error:
                raise Unavailable(f"the webhook cannot listen on {address}:{port}: {error.strerror or error}") from None
            logger.info("the webhook is at %s:%d", *runner.addresses[0][:2])
            self._listening = True
            await asyncio.Future()
        finally:
            self._listening = False
            # The API server keeps its connections, and would not finish a TLS goodbye before the loop closes.
            transports = [each.transport for each in runner.server.connections] if runner.server else []
            await runner.cleanup()
            for transport in filter(None, transports):
                transport.abort()

    async def _answer(self, judge: Callable[[Request, Context], Json], http: web.Request) -> web.Response:
        try:
            request = msgspec.json.decode(await http.read(), type=Review).request
            labels = await self._namespaces.labels(request.namespace)
            placement = await self._profiles.placement(request, labels)
        except (msgspec.DecodeError, RecursionError) as error:
            raise web.HTTPBadRequest(text=f"not an AdmissionReview: {error}") from None
        except ConnectionError:
            # The API server hangs up when its own client does.
            raise web.HTTPBadRequest(text="the review was cut short") from None
        except Unavailable as error:
            raise web.HTTPServiceUnavailable(text=str(error)) from None
        user = request.user_info.username
        context = Context(
            self._settings,
            request.namespace,
            labels,
            has_default_queue=self._namespaces.has_default_queue(request.namespace),
            is_autoscaled=partial(self._namespaces.is_autoscaled, request.namespace),
            from_moorage=user in self._trusted or user.startswith(f"system:serviceaccount:{self._own.namespace}:"),
            placement=placement,
        )
        response = {"uid": request.uid, **judge(request, context)}
        review = {"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "response": response}
        return web.Response(body=msgspec.json.encode(review), content_type="application/json")


def _mutation(request: Request, context: Context) -> Json:
    if context.placement.refusal and request.builtin in ("Job", "Pod"):
        return {"allowed": False, "status": {"code": 400, "message": context.placement.refusal}}
    if patch := patch_for(request, context):
        return {"allowed": True, "patchType": "JSONPatch", "patch": msgspec.json.encode(patch)}
    return {"allowed": True}


def _verdict(request: Request, context: Context) -> Json:
    for check, code in ((checks.trespasses, 403), (checks.mistakes, 400)):
        if reasons := check(request, context):
            return {"allowed": False, "status": {"code": code, "message": "; ".join(reasons)}}
    return {"allowed": True, "warnings": checks.warnings(request, context)}


async def _persist(call: Callable[[], Awaitable[T]]) -> T:
    """Tries until it works, and warns once of each failure in a row."""
    warned = ""
    while True:
        try:
            return await call()
        except Unavailable as error:
            if str(error) != warned:
                logger.warning("%s; still trying", warned := str(error))
        await asyncio.sleep(_RETRY_SECONDS)
