"""Tokens, rights and limits."""

import http.client
import logging
from urllib.parse import urlsplit

import pytest

from moorage.config import load_settings
from moorage.console.access import REMEMBERED_SECONDS
from moorage.console.errors import Refused
from moorage.console.limits import Allowance
from moorage.console.routes import ROUTES
from moorage.model.errors import BadInput
from tests.console.support import serving
from tests.simulator.support import write

PATHS = [each.path[1:].format(namespace="vision", kind="job", name="segmenter-1") for each in ROUTES]


class Clock:
    now = 0.0

    def __call__(self):
        return self.now


@pytest.fixture
def clock():
    return Clock()


@pytest.fixture
def served(recorded, clock):
    with serving(recorded.snapshot(), clock=clock) as served:
        yield served


def test_no_path_answers_without_a_valid_token_and_the_right(served):
    for path in (*PATHS, "/session", "absent"):
        assert [served.request(path, user).status for user in (None, "stranger")] == [401, 401], path
        assert served.request(path, None, headers={"Authorization": "Basic token-of-admin"}).status == 401
    for path in PATHS:
        assert served.request(path, "robotics").status == 403, path
        assert (served.request(path, "vision").status == 403) == (not path.startswith("namespaces/")), path
    assert served.request("workloads?access_token=token-of-admin", None).status == 401


def test_the_review_asks_whether_the_caller_may_list_jobs(served):
    served.get("namespaces/vision/queues", "vision")
    token, access, _ = served.kubernetes.reviews
    assert (token["kind"], token["spec"]) == ("TokenReview", {"token": "token-of-vision"})
    wanted = {"verb": "list", "group": "batch", "version": "v1", "resource": "jobs", "namespace": "vision"}
    assert (access["spec"]["user"], access["spec"]["resourceAttributes"]) == ("vision", wanted)


def test_a_session_lists_only_the_callers_namespaces(served):
    sessions = [served.get("/session", user) for user in ("admin", "vision", "nobody")]
    assert [(each["allNamespaces"], len(each["namespaces"])) for each in sessions] == [
        (True, 4),
        (False, 1),
        (False, 0),
    ]


def test_reviews_are_remembered_only_briefly(served, clock):
    for _ in range(5):
        served.get("queues")
    assert len(served.kubernetes.reviews) == 2
    served.kubernetes.rights["admin"].clear()
    clock.now += REMEMBERED_SECONDS
    assert served.request("queues").status == 403
    del served.kubernetes.rights["admin"]
    clock.now += REMEMBERED_SECONDS
    assert served.request("queues").status == 401


def test_without_the_api_server_nothing_is_allowed_and_no_token_is_logged(served, caplog):
    caplog.set_level(logging.DEBUG, "moorage")
    served.kubernetes.down = True
    response = served.request("queues")
    assert response.status == 503
    # aiohttp would log a request that it cannot parse.
    assert served.request("queues", "admin" + "x" * 20_000).status == 400
    assert "cannot make a TokenReview" in caplog.text
    assert "token-of" not in caplog.text + response.data.decode()
    served.kubernetes.down = False
    served.get("queues")


def test_many_bad_tokens_reach_the_api_server_slowly_and_lock_out_nobody_who_is_signed_in(served, clock):
    served.get("queues")
    clock.now += REMEMBERED_SECONDS
    codes = [served.request("queues", f"stranger-{index}").status for index in range(70)]
    assert codes == [401] * 50 + [429] * 20
    assert len(served.kubernetes.reviews) == 52
    served.get("queues")


def test_one_users_many_requests_leave_the_others_theirs(served):
    responses = (served.request("namespaces/vision/changes", "vision") for _ in range(100_000))
    assert int(next(each for each in responses if each.status == 429).headers["Retry-After"]) >= 1
    served.get("queues")


def test_an_overdrawn_allowance_is_paid_back_first(clock):
    seconds = Allowance("seconds", 0.5, 10, clock)
    seconds.charge("ann", 14)
    seconds.check("bo")
    with pytest.raises(Refused) as refusal:
        seconds.check("ann")
    assert refusal.value.retry_after == 8
    clock.now += 8.1
    seconds.check("ann")


def test_it_is_read_only_and_takes_nothing_large(served):
    assert [served.request("queues", method=each).status for each in ("POST", "PUT", "DELETE")] == [405] * 3
    assert served.request("/", method="POST").status == 405
    assert served.request("queues", body=b"x" * 2000).status == 413
    assert served.request(f"workloads?search={'x' * 300}").status == 400
    assert served.request(f"workloads?search={'x' * 5000}").status == 400


def test_the_pages_files_are_the_only_ones_served_and_other_sites_may_not_use_them(served):
    page = served.request("/", None)
    assert "default-src 'none'; script-src 'self';" in page.headers["Content-Security-Policy"]
    assert served.request("/", None, headers={"If-None-Match": page.headers["ETag"]}).status == 304
    answer = served.request("queues", headers={"Origin": "https://example.com"})
    assert answer.headers["Cache-Control"] == "no-store"
    assert not any(name.lower().startswith("access-control") for name in answer.headers)
    connection = http.client.HTTPConnection(urlsplit(served.url).netloc)
    connection.request("GET", "/static/../server.py", headers={"Authorization": "Bearer token-of-admin"})
    assert connection.getresponse().status == 404
    connection.close()


@pytest.mark.parametrize(
    ("block", "fault"),
    [
        ({}, ""),
        ({"address": "::1"}, ""),
        ({"address": "0.0.0.0", "behindProxy": True}, ""),
        ({"address": "0.0.0.0", "certFile": "c", "keyFile": "k"}, ""),
        ({"address": "0.0.0.0"}, "give certFile and keyFile, or behindProxy: true"),
        ({"address": "::"}, "unencrypted"),
        ({"address": "localhost"}, "not an IP address"),
        ({"certFile": "c"}, "both certFile and keyFile"),
    ],
)
def test_off_loopback_it_needs_tls_or_a_proxy(tmp_path, block, fault):
    config = write(
        tmp_path / "config.json", {"apiVersion": "moorage.dev/v1", "kind": "Configuration", "console": block}
    )
    if fault:
        with pytest.raises(BadInput, match=fault):
            load_settings([config], live=True)
    else:
        assert load_settings([config], live=True).console.address == block.get("address", "127.0.0.1")
