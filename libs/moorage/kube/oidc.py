"""Keeps the ID token of the auth-provider `oidc` fresh.

The library's own refresh cannot use the issuer's certificate authority, and without one it trusts any server.
"""

import math
import time
from base64 import b64encode, urlsafe_b64decode
from urllib.parse import quote_plus

import aiohttp
import msgspec
from yarl import URL

from moorage.kube.kubeconfig import Oidc
from moorage.kube.proxies import proxy_for
from moorage.kube.tls import Certificates, context_for, read_pem

# In seconds. A token is replaced this long before it expires, which is more than the time between two loads.
_MARGIN = 120.0


class _Claims(msgspec.Struct):
    exp: float = math.inf


class _Discovery(msgspec.Struct):
    token_endpoint: str


class _Tokens(msgspec.Struct):
    id_token: str
    refresh_token: str = ""


class OidcTokens:
    """New tokens stay in memory, since Moorage never writes to a kubeconfig."""

    def __init__(self, settings: Oidc) -> None:
        self._settings = settings
        self._tokens = _Tokens(settings.id_token, settings.refresh_token)

    async def id_token(self) -> str:
        left = _expiry(self._tokens.id_token) - time.time()
        if self._tokens.refresh_token and left < _MARGIN:
            new = await self._refreshed()
            self._tokens = _Tokens(new.id_token, new.refresh_token or self._tokens.refresh_token)
        elif left <= 0:
            raise ValueError("oidc: there is no valid id-token, and no refresh-token")
        return self._tokens.id_token

    async def _refreshed(self) -> _Tokens:
        settings = self._settings
        authority = read_pem(
            "idp-certificate-authority", settings.idp_certificate_authority_data, settings.idp_certificate_authority
        )
        form = {"grant_type": "refresh_token", "refresh_token": self._tokens.refresh_token}
        login = b64encode(f"{quote_plus(settings.client_id)}:{quote_plus(settings.client_secret)}".encode()).decode()
        url = URL(f"{settings.idp_issuer_url.rstrip('/')}/.well-known/openid-configuration")
        connector = aiohttp.TCPConnector(ssl=context_for(Certificates(authority)))
        try:
            async with aiohttp.ClientSession(connector=connector, raise_for_status=True) as session:
                async with session.get(url, proxy=proxy_for(url, "")) as response:
                    url = URL(msgspec.json.decode(await response.read(), type=_Discovery).token_endpoint)
                headers = {"Authorization": f"Basic {login}"}
                async with session.post(url, data=form, headers=headers, proxy=proxy_for(url, "")) as response:
                    return msgspec.json.decode(await response.read(), type=_Tokens)
        except (aiohttp.ClientError, msgspec.DecodeError) as error:
            raise ValueError(f"oidc: cannot refresh the id-token at {url}: {error}") from None


def _expiry(token: str) -> float:
    if not token:
        return -math.inf
    try:
        _, claims, _ = token.split(".")
        return msgspec.json.decode(urlsafe_b64decode(f"{claims}=="), type=_Claims).exp
    except ValueError:
        raise ValueError("oidc: the id-token is not a JWT") from None
