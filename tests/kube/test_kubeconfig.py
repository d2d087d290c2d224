"""A kubeconfig means to Moorage what it means to kubectl, or is refused by name."""

import asyncio
import json
import os
import shutil
from pathlib import Path

import pytest
from yarl import URL

from moorage.kube import credentials
from moorage.kube.client import connect
from moorage.kube.credentials import find_credentials
from moorage.kube.proxies import proxy_for
from moorage.model.cluster import Namespace
from moorage.model.errors import BadInput, Unavailable
from tests.kube.objects import until
from tests.kube.proxy import kubeconfig
from tests.rig import install
from tests.rig.process import run

VERSION = "client.authentication.k8s.io/v1"
# Nothing in this file connects to it.
NOWHERE = "https://127.0.0.1:1"


def as_kubectl_sees(path):
    own = [f"--kubeconfig={path}", f"--cache-dir={Path(path).parent / 'cache'}"]
    output = run([install.kubernetes_programs() / "kubectl", *own, "auth", "whoami", "-o", "json"], input="")
    return json.loads(output)["status"]["userInfo"]


async def as_moorage_sees(path):
    async with connect(path) as client:
        review = {"apiVersion": "authentication.k8s.io/v1", "kind": "SelfSubjectReview", "metadata": {}}
        return (await client.objects.write("selfsubjectreviews", review))["status"]["userInfo"]


def plugin_at(path, token):
    """It keeps what it was told in the file `told` beside it."""
    answer = json.dumps({"apiVersion": VERSION, "kind": "ExecCredential", "status": {"token": token}})
    path.parent.mkdir(exist_ok=True)
    path.write_text(f"#!/bin/sh\nprintenv KUBERNETES_EXEC_INFO > {path.parent}/told\necho '{answer}'\n")
    path.chmod(0o755)
    return {"apiVersion": VERSION, "command": str(path), "interactiveMode": "IfAvailable", "env": None}


async def test_it_acts_as_whom_the_kubeconfig_says_with_only_their_rights(plane, signed_in_as):
    extra = {"example.com/scopes": ["view", "plan"], "reason": ["on call"]}
    path = signed_in_as(
        {"token": plane.token, "as": "jane", "as-uid": "7", "as-groups": ["a", "b"], "as-user-extra": extra}
    )

    seen = await as_moorage_sees(path)

    assert seen == as_kubectl_sees(path)
    assert seen == {"username": "jane", "uid": "7", "groups": ["a", "b", "system:authenticated"], "extra": extra}
    async with connect(path) as client:
        with pytest.raises(Unavailable, match='User "jane" cannot list'):
            await client.snapshot([Namespace])


async def test_a_plugin_beside_the_kubeconfig_is_told_of_the_cluster(plane, tmp_path):
    plugin = plugin_at(tmp_path / "bin/login", plane.token) | {"command": "bin/login", "provideClusterInfo": True}
    cluster = {
        "certificate-authority": shutil.copy(plane.ca_file, tmp_path / "ca.crt").name,
        "tls-server-name": "kubernetes",
        "disable-compression": True,
        "extensions": [{"name": "client.authentication.k8s.io/exec", "extension": {"audience": "lab"}}],
    }
    path, told = kubeconfig(tmp_path / "kubeconfig", plane.url, {"exec": plugin}, **cluster), tmp_path / "bin/told"

    assert (await as_moorage_sees(path))["username"] == "admin"

    ours = json.loads(told.read_text())
    told.unlink()
    as_kubectl_sees(path)
    assert ours["spec"]["cluster"] == json.loads(told.read_text())["spec"]["cluster"]
    assert ours["spec"]["cluster"]["config"] == {"audience": "lab"}


@pytest.mark.parametrize("loser", ["token", "exec"])
async def test_of_two_ways_to_sign_in_it_takes_the_one_that_kubectl_does(plane, signed_in_as, tmp_path, loser):
    (tmp_path / "token").write_text(f"{plane.token}\n")
    other = {"token": "wrong", "exec": plugin_at(tmp_path / "login", "wrong")}[loser]
    path = signed_in_as({"tokenFile": "token", loser: other})

    assert await as_moorage_sees(path) == as_kubectl_sees(path)


async def test_switching_context_or_server_does_not_move_a_running_process(plane, signed_in_as, monkeypatch, caplog):
    monkeypatch.setattr(credentials, "REFRESH_PERIOD", 0.02)
    path = Path(signed_in_as({"token": plane.token}))
    config = json.loads(await asyncio.to_thread(path.read_text))

    async with connect(str(path)) as client:
        config["current-context"], config["clusters"][0]["cluster"]["server"] = "another", NOWHERE
        await asyncio.to_thread(path.write_text, json.dumps(config))
        await until(lambda: "the context x now has another server" in caplog.text)

        assert await client.objects.username() == "admin"


async def test_requests_go_through_the_clusters_proxy(plane, proxy, tmp_path):
    path = kubeconfig(tmp_path / "proxied", "http://127.0.0.1:1", {"token": plane.token}, **{"proxy-url": proxy.url})

    async with connect(path):
        assert [request.raw_path for request in proxy.requests] == ["http://127.0.0.1:1/version"]


@pytest.mark.parametrize(
    ("user", "cluster", "refusal"),
    [
        ({"as-groups": ["a"]}, {}, "as-groups and as-user-extra need `as`"),
        ({"as": "jane\nAccept: x"}, {}, r"the user u: .* at `\$.as`"),
        ({"token": "two\nlines"}, {}, "the token must be one line"),
        ({"auth-provider": {"name": "azure"}}, {}, "does not support the auth-provider 'azure'"),
        ({"client-certificate": "absent"}, {}, "client-certificate: cannot read .*absent"),
        ({"client-certificate-data": "abc"}, {}, "client-certificate-data is not base64"),
        ({"exec": {"apiVersion": VERSION, "command": "./absent", "installHint": "Ask Jo"}}, {}, "absent: .* Ask Jo"),
        ({"exec": {"apiVersion": VERSION, "command": "true", "interactiveMode": "Always"}}, {}, "is not a terminal"),
        ({"exec": {"apiVersion": VERSION, "command": "true"}}, {}, "true printed no usable ExecCredential"),
        ({}, {"proxy-url": "socks5://127.0.0.1:1"}, "proxy-url: Moorage does not support socks5"),
        ({}, {"certificate-authority": os.devnull}, "certificate-authority is empty"),
    ],
)
async def test_what_cannot_be_honoured_is_refused_by_name(tmp_path, monkeypatch, user, cluster, refusal):
    monkeypatch.setattr(os, "isatty", lambda _: False)
    with pytest.raises(BadInput, match=refusal):
        await find_credentials(kubeconfig(tmp_path / "kubeconfig", NOWHERE, user, **cluster))


async def test_a_field_that_kubectl_does_not_know_either_is_named(tmp_path, caplog):
    await find_credentials(kubeconfig(tmp_path / "kubeconfig", NOWHERE, {"token-file": "sesame"}))

    assert caplog.messages == ["kubeconfig: the user u has the unknown field token-file"]


@pytest.mark.parametrize(
    ("server", "no_proxy", "direct"),
    [
        ("192.0.2.7:6443", "", False),
        ("192.0.2.7:6443", "example.com, 192.0.2.0/24", True),
        ("192.0.2.7:6443", "192.0.2.0/30,2001:db8::/32,2.7", False),
        ("192.0.2.7:6443", "192.0.2.7:6443", True),
        ("192.0.2.7:6443", "192.0.2.7:443", False),
        ("[2001:db8::1]", "2001:db8::/32", True),
        ("[2001:db8::1]", "2001:DB8:0::1", True),
        ("[2001:db8::1]", "[2001:db8::1]:443", True),
        ("api.example.com", "EXAMPLE.com", True),
        ("api.example.com", "*.example.com", True),
        ("api.example.com", "ample.com,192.0.2.0/24", False),
        ("example.com", ".example.com", False),
        ("example.com", "other.test,*", True),
        ("127.0.0.9", "", True),
        ("localhost", "", True),
    ],
)
def test_no_proxy_follows_kubectls_rules(monkeypatch, server, no_proxy, direct):
    monkeypatch.setattr(os, "environ", {"https_proxy": "127.0.0.1:1", "NO_PROXY": no_proxy})

    assert proxy_for(URL(f"https://{server}"), "") == (None if direct else URL("http://127.0.0.1:1"))
