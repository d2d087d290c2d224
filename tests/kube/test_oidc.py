"""The auth-provider `oidc`, against an issuer on loopback."""

import json
import ssl
import time
from base64 import urlsafe_b64encode

import pytest
from aiohttp import web

from moorage.kube.credentials import find_credentials
from moorage.model.errors import BadInput
from tests.kube.proxy import kubeconfig
from tests.rig.certificates import Authority


def token(seconds_left):
    claims = json.dumps({"sub": "???>>>", "exp": int(time.time()) + seconds_left}).encode()
    return f"head.{urlsafe_b64encode(claims).decode().rstrip('=')}.signature"


class Issuer:
    """Each refresh token is good once, and buys an ID token that is about to expire."""

    def __init__(self, folder):
        self.spent, self.issued = [], []
        self._folder = folder

    async def handle(self, request):
        if request.path == "/.well-known/openid-configuration":
            return web.json_response({"token_endpoint": f"{self.url}/token"})
        self.spent.append((await request.post())["refresh_token"])
        self.issued.append(token(30 + len(self.spent)))
        return web.json_response({"id_token": self.issued[-1], "refresh_token": f"refresh-{len(self.spent)}"})

    def kubeconfig(self, id_token, trusted=True):
        config = {"idp-issuer-url": self.url, "client-id": "c", "id-token": id_token, "refresh-token": "refresh-0"}
        if trusted:
            config["idp-certificate-authority"] = str(self._folder / "ca.crt")
        user = {"auth-provider": {"name": "oidc", "config": config}}
        return kubeconfig(self._folder / "kubeconfig", "https://127.0.0.1:1", user)


@pytest.fixture
async def issuer(tmp_path):
    authority, issuer = Authority("Issuer"), Issuer(tmp_path)
    (tmp_path / "ca.crt").write_bytes(authority.certificate)
    (tmp_path / "tls.pem").write_bytes(b"".join(authority.issue("issuer")))
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(tmp_path / "tls.pem")
    runner = web.ServerRunner(web.Server(issuer.handle))
    await runner.setup()
    await web.TCPSite(runner, "127.0.0.1", 0, ssl_context=context).start()
    issuer.url = f"https://127.0.0.1:{runner.addresses[0][1]}"
    yield issuer
    await runner.cleanup()


async def test_a_token_that_is_still_good_is_used(issuer):
    credentials = await find_credentials(issuer.kubeconfig(good := token(3600)))

    assert (credentials.access.headers, issuer.spent) == ((("Authorization", f"Bearer {good}"),), [])


async def test_each_refresh_spends_the_latest_refresh_token(issuer):
    credentials = await find_credentials(issuer.kubeconfig(token(-1)))
    await credentials.refresh()

    assert issuer.spent == ["refresh-0", "refresh-1"]
    assert credentials.access.headers == (("Authorization", f"Bearer {issuer.issued[1]}"),)


async def test_an_issuer_that_is_not_trusted_gets_no_refresh_token(issuer):
    with pytest.raises(BadInput, match=r"oidc: cannot refresh the id-token at .*CERTIFICATE_VERIFY_FAILED"):
        await find_credentials(issuer.kubeconfig(token(-1), trusted=False))

    assert issuer.spent == []
