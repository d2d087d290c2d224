"""Who a caller is, and which namespaces they may read."""

import asyncio
import hashlib
import hmac
import logging
import time
from collections import OrderedDict
from collections.abc import Awaitable, Callable, Hashable
from typing import Any, Generic, NamedTuple, Protocol, TypeVar

from aiolimiter import AsyncLimiter

from moorage.console.errors import Refused
from moorage.console.limits import Allowance
from moorage.kube.objects import Objects
from moorage.model.errors import Unavailable
from moorage.model.meta import Json

logger = logging.getLogger(__name__)

T = TypeVar("T")

# A token or a right that is taken away works for at most this many seconds more.
REMEMBERED_SECONDS = 10.0
_MOST_REMEMBERED = 20_000
_REVIEWS_PER_SECOND = 100
_REVIEW_SECONDS = 10.0


class User(NamedTuple):
    name: str
    uid: str = ""
    groups: tuple[str, ...] = ()
    extra: tuple[tuple[str, tuple[str, ...]], ...] = ()


class Access(Protocol):
    # What the page that asks for a token should say: "kubernetes" or "key".
    login: str

    async def identify(self, token: str, address: str) -> User | None:
        """None if the token is not valid. `address` is where the request came from."""

    async def may_read(self, user: User, namespace: str | None) -> bool:
        """None stands for all namespaces."""


class OwnKey:
    """For `moorage console`, whose one user has the key that it printed, and may read whatever it could."""

    login = "key"

    def __init__(self, key: str, only: str | None) -> None:
        self._key = key.encode()
        self._only = only

    async def identify(self, token: str, address: str) -> User | None:
        return User("you") if hmac.compare_digest(token.encode(), self._key) else None

    async def may_read(self, user: User, namespace: str | None) -> bool:
        return self._only in (None, namespace)


class _Answers(Generic[T]):
    """The API server's recent answers. Requests that ask the same thing at once share one."""

    def __init__(self, clock: Callable[[], float]) -> None:
        self._clock = clock
        self._answers: OrderedDict[Hashable, tuple[float, asyncio.Future[T]]] = OrderedDict()

    async def get(self, key: Hashable, ask: Callable[[], Awaitable[T]]) -> T:
        """`ask` is called only if there is no recent answer."""
        now, known = self._clock(), self._answers.get(key)
        if known is None or now >= known[0] + REMEMBERED_SECONDS or (known[1].done() and known[1].exception()):
            known = self._answers[key] = now, asyncio.ensure_future(ask())
            self._answers.move_to_end(key)
            if len(self._answers) > _MOST_REMEMBERED:
                self._answers.popitem(last=False)
        return await asyncio.shield(known[1])


class Reviews:
    """Asks Kubernetes, by TokenReview and SubjectAccessReview. With no clear answer, nothing is allowed."""

    login = "kubernetes"

    def __init__(self, objects: Objects, clock: Callable[[], float] = time.monotonic) -> None:
        self._objects = objects
        self._users, self._rights = _Answers[User | None](clock), _Answers[bool](clock)
        # The hashes of the tokens that were valid when they were last reviewed.
        self._were_valid: OrderedDict[bytes, None] = OrderedDict()
        self._by_address = Allowance("unknown tokens from this address", 5, 50, clock)
        self._by_all = Allowance("unknown tokens", _REVIEWS_PER_SECOND / 4, 200, clock)
        self._by_user = Allowance("namespaces were asked about", 10, 300, clock)
        self._pace = AsyncLimiter(_REVIEWS_PER_SECOND, 1)
        self._trouble = ""

    async def identify(self, token: str, address: str) -> User | None:
        digest = hashlib.sha256(token.encode()).digest()

        def ask() -> Awaitable[User | None]:
            # A flood of bad tokens must not lock out those who are signed in, who may share its address at a proxy.
            if digest not in self._were_valid:
                self._by_address.take(address)
                self._by_all.take("")
            return self._review_token(token, digest)

        return await self._users.get(digest, ask)

    async def may_read(self, user: User, namespace: str | None) -> bool:
        def ask() -> Awaitable[bool]:
            self._by_user.take(user.name)
            return self._review_access(user, namespace)

        return await self._rights.get((user, namespace), ask)

    async def _review_token(self, token: str, digest: bytes) -> User | None:
        status = await self._review("authentication.k8s.io/v1", "TokenReview", {"token": token})
        self._were_valid.pop(digest, None)
        user = status.get("user", {})
        if not status.get("authenticated") or user.get("username", "system:anonymous") == "system:anonymous":
            return None
        self._were_valid[digest] = None
        if len(self._were_valid) > _MOST_REMEMBERED:
            self._were_valid.popitem(last=False)
        extra = tuple((key, tuple(values)) for key, values in user.get("extra", {}).items())
        return User(user["username"], user.get("uid", ""), tuple(user.get("groups", ())), extra)

    async def _review_access(self, user: User, namespace: str | None) -> bool:
        wanted = {"verb": "list", "group": "batch", "version": "v1", "resource": "jobs", "namespace": namespace or ""}
        who = {"user": user.name, "uid": user.uid, "groups": user.groups, "extra": dict(user.extra)}
        status = await self._review(
            "authorization.k8s.io/v1", "SubjectAccessReview", who | {"resourceAttributes": wanted}
        )
        return status.get("allowed") is True

    async def _review(self, api_version: str, kind: str, spec: dict[str, Any]) -> Json:
        review = {"apiVersion": api_version, "kind": kind, "metadata": {}, "spec": spec}
        try:
            async with asyncio.timeout(_REVIEW_SECONDS), self._pace:
                answer = await self._objects.write(f"{kind.lower()}s", review)
        except (Unavailable, TimeoutError) as error:
            trouble = f"the console cannot make a {kind}: {str(error) or 'the API server is too slow'}"
            # Something between the console and the API server may quote the request.
            trouble = trouble.replace(spec["token"], "[token]") if "token" in spec else trouble
            if trouble != self._trouble:
                logger.warning("%s", trouble)
            self._trouble = trouble
            raise Refused(503, "Kubernetes cannot be asked about access just now", retry_after=2) from None
        self._trouble = ""
        status: Json = (answer or {}).get("status", {})
        return status
