"""The pages, in the chromium on PATH."""

import re

import pytest
from msgspec.structs import replace
from playwright.sync_api import expect

from moorage.events import audit
from moorage.events.facts import Node
from moorage.events.records import put
from tests.auditor.support import counted
from tests.console.browsing import opened, row
from tests.console.support import USER, Recorded, archive_of, serving
from tests.rig.browser import chromium

pytestmark = pytest.mark.browser

MARKUP = '<img src=x onerror="throw 1"><b>&lt;'
# What shows that each page has its data.
PAGES = {"queues": "table", "workloads": "table", "plan": ".main-svg", "nodes": ".node", "usage": ".main-svg"}


@pytest.fixture(scope="module")
def nothing():
    return Recorded(seconds=1)


@pytest.fixture(scope="module")
def browser(recorded, nothing):
    with chromium() as browser:
        yield browser


@pytest.fixture
def served(recorded):
    with serving(recorded.snapshot(), recorded.archive()) as served:
        yield served


def test_the_keyboard_alone_leads_to_a_workload_and_its_link_shows_the_same_to_another(browser, served):
    waiting = served.settled("workloads?state=waiting")["workloads"][0]
    with opened(browser, served.url, "token-of-admin") as page:
        expect(row(page, "language")).to_contain_text("GPU-hours a week")
        page.keyboard.press("2")
        expect(page.get_by_role("link", name=re.compile("^Waiting"))).to_be_visible()
        page.keyboard.press("/")
        page.keyboard.type(f"{waiting['namespace']}/{waiting['name']}")
        expect(page).to_have_url(re.compile(f"search=.*{waiting['name']}$"))
        expect(page.locator("tbody a.name:not(:has-text('" + waiting["name"] + "'))")).to_have_count(0)
        for _ in range(20):
            page.keyboard.press("Tab")
            if page.evaluate("document.activeElement.textContent") == waiting["name"]:
                break
        page.keyboard.press("Enter")
        expect(page.locator(".facts")).to_contain_text(f"Position{waiting['position']}")
        link = page.url.removeprefix(served.url)
    with opened(browser, served.url, f"token-of-{waiting['namespace']}", place=link) as page:
        expect(page.locator(".timeline")).to_contain_text("Submitted")
        expect(page.get_by_role("link", name="Nodes")).to_have_count(0)
        page.get_by_role("button", name="Sign out").click()
        expect(page.get_by_label("Kubernetes token")).to_be_visible()
        assert "token-of" not in page.evaluate("JSON.stringify([sessionStorage, localStorage, document.cookie])")


def test_every_page_fits_a_narrow_screen(browser, served):
    running = served.get("workloads?state=running")["workloads"][0]
    with opened(browser, served.url, "token-of-admin", width=360) as page:
        for name, mark in (PAGES | {f"workloads/{running['namespace']}/job/{running['name']}": ".timeline"}).items():
            page.goto(f"{served.url}#/{name}")
            expect(page).to_have_title(re.compile(name.rpartition("/")[2], re.I))
            expect(page.locator(mark).first).to_be_visible()
            wide = page.evaluate(
                "[...document.querySelectorAll('html, .card')].filter(e => e.scrollWidth > e.clientWidth).length"
            )
            assert wide == 0, name


def test_usage_by_user_finds_the_label_and_draws_each_day(browser, served):
    with opened(browser, served.url, "token-of-vision", place="#/usage?by=user") as page:
        expect(page.get_by_label("Label")).to_have_value(USER)
        expect(page.locator(".legendtext")).to_have_count(2)
        drawn = page.locator(".chart").evaluate("chart => chart.data.map(trace => [trace.name, trace.y])")
    rows = served.get(f"namespaces/vision/usage?by=label:{USER},day")["usage"]
    assert dict(drawn) == {user: [e["cost"] for e in rows if e[f"label:{USER}"] == user] for user in ("chen", "dev")}


def test_with_nothing_each_page_says_so(browser, nothing):
    said = ("No queues yet", "No workloads", "Nothing is planned", "No nodes", "Usage needs Kafka")
    with serving(nothing.snapshot()) as served, opened(browser, served.url, "token-of-admin") as page:
        for name, saying in zip(PAGES, said, strict=True):
            page.get_by_role("link", name=name.title(), exact=True).click()
            expect(page.locator(".empty strong")).to_have_text(saying)


def test_errors_are_explained_and_a_passing_one_keeps_the_page(browser, served):
    with opened(browser, served.url, "token-of-stranger") as page:
        expect(page.get_by_role("alert")).to_contain_text("not valid")
        page.get_by_label("Kubernetes token").fill("token-of-vision")
        page.keyboard.press("Enter")
        expect(row(page, "vision")).to_be_visible()
        for place, saying in {
            "workloads?namespace=robotics": "may not list Jobs in namespace robotics",
            "workloads/vision/job/absent": "There is no job absent",
            "usage?from=soon": "This link is not valid",
            "elsewhere": "There is no such page",
        }.items():
            page.goto(f"{served.url}#/{place}")
            expect(page.get_by_role("alert")).to_contain_text(saying)
        page.goto(f"{served.url}#/queues")
        expect(row(page, "vision")).to_be_visible()
        page.context.set_offline(True)
        served.call(lambda: setattr(served.view, "trouble", "it has lost the log"))
        expect(page.locator(".notice")).to_contain_text("cannot be reached")
        expect(row(page, "vision")).to_be_visible()
        page.context.set_offline(False)
        expect(page.locator(".notice")).to_have_text("It has lost the log.")


def test_behind_a_login_proxy_nothing_is_asked(browser, served):
    with opened(browser, served.url, extra_http_headers={"Authorization": "Bearer token-of-vision"}) as page:
        expect(row(page, "vision")).to_be_visible()
        expect(page.get_by_role("button", name="Sign out")).to_have_count(0)


def test_names_and_messages_stay_text(browser, recorded):
    """No manifest may have a name with markup, so it is put into the log and the events."""

    def marked(event):
        if isinstance(event, audit.Refused):
            return replace(event, data=replace(event.data, message=MARKUP))
        return (
            replace(event, data=replace(event.data, cluster_queue=MARKUP))
            if isinstance(event.data, audit.About)
            else event
        )

    snapshot, events = recorded.snapshot(), list(map(marked, recorded.events))
    snapshot.state.apply(snapshot.state.offset + 1, put(Node(id=MARKUP, allocatable={"cpu": 1})))
    refused = next(each.data.workload for each in events if isinstance(each, audit.Refused))
    places = {"nodes": "td", "usage": ".legendtext", f"workloads/{refused.namespace}/job/{refused.name}": ".timeline p"}
    with (
        serving(snapshot, archive_of(events, counted(events))) as served,
        opened(browser, served.url, "token-of-admin") as page,
    ):
        for place, selector in places.items():
            page.goto(f"{served.url}#/{place}")
            expect(page.locator(selector).filter(has_text="<b>&lt;").first).to_be_visible()
            assert page.locator("main img").count() == 0
