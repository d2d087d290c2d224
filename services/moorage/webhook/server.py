"""The HTTPS server. Answering writes nothing, so a dry run is like any other request."""

import asyncio
import logging
from collections.abc import Awaitable, Callable
from dataclasses import replace
from functools import partial
from typing import TypeVar

import msgspec
from aiohttp import web

from moorage.config.settings import Settings
from moorage.config.webhook import WebhookSettings
from moorage.kube.client import Client
from moorage.model.errors import Unavailable
from moorage.model.meta import Json
from moorage.runtime.tls import GivenFiles, Tls
from moorage.webhook import checks
from moorage.webhook.budgets import BudgetGuard
from moorage.webhook.mirrors import Namespaces
from moorage.webhook.missing_names import MissingNames
from moorage.webhook.owners import Owners
from moorage.webhook.patches import patch_for
from moorage.webhook.profiles import Profiles
from moorage.webhook.review import Context, Request, Review
from moorage.webhook.tls import SharedSecret

logger = logging.getLogger(__name__)

T = TypeVar("T")
Judge = Callable[[Request, Context], Json]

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
        self._owners = Owners(kubernetes.objects, settings.adapters)
        self._budgets = BudgetGuard(kubernetes.objects, self._namespaces)
        self._missing = MissingNames(kubernetes, self._namespaces.local_queue_mirror)
        self._mirrors = (*self._namespaces.mirrors, self._profiles.mirror, *self._missing.mirrors)
        self._tls = tls = Tls(self.name)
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

    async def _answer(self, judge: Judge, http: web.Request) -> web.Response:
        try:
            request = msgspec.json.decode(await http.read(), type=Review).request
            response = {"uid": request.uid, **await self._judged(judge, request)}
        except (msgspec.DecodeError, RecursionError) as error:
            raise web.HTTPBadRequest(text=f"not an AdmissionReview: {error}") from None
        except ConnectionError:
            # The API server hangs up when its own client does.
            raise web.HTTPBadRequest(text="the review was cut short") from None
        except Unavailable as error:
            raise web.HTTPServiceUnavailable(text=str(error)) from None
        review = {"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "response": response}
        return web.Response(body=msgspec.json.encode(review), content_type="application/json")

    async def _judged(self, judge: Judge, request: Request) -> Json:
        """Owners cost a request each, so they are read only if they can change the answer."""
        if judge is _verdict and (reason := await self._budgets.trespass(request)):
            return _denied(403, reason)
        if request.operation == "DELETE":
            return {"allowed": True}
        context = await self._context(request)
        answer = judge(request, context)
        if judge is _verdict and answer["allowed"]:
            answer["warnings"] += await self._missing.warnings(request, context)
        is_untouched = answer["allowed"] and not (answer.get("patch") or answer.get("warnings"))
        if is_untouched and not (judge is _mutation and self._owners.is_operators(request)):
            return answer
        owner = await self._owners.queued_owner(request, context)
        return judge(request, replace(context, owner=owner, placements={})) if owner else answer

    async def _context(self, request: Request) -> Context:
        user, labels = request.user_info.username, await self._namespaces.labels(request.namespace)
        context = Context(
            self._settings,
            request.namespace,
            labels,
            has_default_queue=self._namespaces.has_default_queue(request.namespace),
            is_autoscaled=partial(self._namespaces.is_autoscaled, request.namespace),
            from_moorage=user in self._trusted or user.startswith(f"system:serviceaccount:{self._own.namespace}:"),
            adapter=request.adapter_in(self._settings),
            placement=await self._profiles.placement(request, labels),
        )
        if context.adapter:
            context = replace(context, placements=await self._profiles.placements(request, context))
        return await self._owners.with_related(request, context)


def _mutation(request: Request, context: Context) -> Json:
    placements = [context.placement] if request.builtin in ("Job", "Pod") else context.placements.values()
    if refusal := next((each.refusal for each in placements if each.refusal), ""):
        return _denied(400, refusal)
    if patch := patch_for(request, context):
        return {"allowed": True, "patchType": "JSONPatch", "patch": msgspec.json.encode(patch)}
    return {"allowed": True}


def _verdict(request: Request, context: Context) -> Json:
    for check, code in ((checks.trespasses, 403), (checks.mistakes, 400)):
        if reasons := check(request, context):
            return _denied(code, "; ".join(reasons))
    return {"allowed": True, "warnings": checks.warnings(request, context)}


def _denied(code: int, message: str) -> Json:
    return {"allowed": False, "status": {"code": code, "message": message}}


async def _persist(call: Callable[[], Awaitable[T]]) -> T:
    """Tries until it works, and does not repeat a warning while the failure stays the same."""
    warned = ""
    while True:
        try:
            return await call()
        except Unavailable as error:
            if str(error) != warned:
                logger.warning("%s; still trying", warned := str(error))
        await asyncio.sleep(_RETRY_SECONDS)
