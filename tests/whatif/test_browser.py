"""The report, in the chromium on PATH."""

from contextlib import contextmanager

import pytest

from moorage.config import load_settings
from moorage.manifests import load
from moorage.simulator.simulation import Simulation
from moorage.whatif.report import render
from tests.query.support import moorage
from tests.rig.browser import chromium
from tests.simulator.support import flavor, job, node, pod, queues, simulate, write
from tests.whatif.test_versus import GPU_EXAMPLE

pytestmark = pytest.mark.browser

MARKUP = '</script><!--<b>x</b><a href="#y">$data&amp;%{x}'


def crowded():
    teams = [queues(f"q{index}", {"f": {"cpu": 70}}) for index in range(20)]
    work = job("w", "q0", runtime="1h", copies=70), job("huge", "q1", cpu=99, copies=8), pod("loose", 99)
    return node("n", copies=100), flavor("f"), *teams, *work


def marked(folder):
    """No manifest may have a name with markup, so it is put into the page's data."""
    day = node("name-0"), flavor("name-0"), queues("name-0", {"name-0": {"cpu": 1}})
    day = write(folder / "day.json", *day, job("name-0", "name-0", runtime="1h"), job("big", "name-0", cpu=2))
    settings = load_settings([], live=False)
    run = Simulation(load([day]).objects, settings, seed=0, until=None, default_runtime=None, record=True).run()
    return render([run], [MARKUP]).replace("name-0", "\\u003cb>&lt;")


@pytest.fixture(scope="module")
def pages(tmp_path_factory):
    """All are made first, since no simulation can run beside Playwright's event loop."""
    folder = tmp_path_factory.mktemp("pages")
    moorage(*GPU_EXAMPLE, "--report", folder / "gpu.html")
    simulate(*crowded(), report=str(folder / "crowded.html"))
    two = node("n", cpu=16), flavor("a"), flavor("b"), queues("q", {"a": {"cpu": 2}, "b": {"cpu": 6}})
    simulate(*two, job("w", "q", cpu=4, runtime="1h"), report=str(folder / "flavors.html"))
    simulate(report=str(folder / "empty.html"))
    (folder / "marked.html").write_text(marked(folder), encoding="utf-8")
    return folder


@pytest.fixture(scope="module")
def opened(pages):
    """Opens a page. A script error, a refused resource or any request but for the file itself fails the test."""

    @contextmanager
    def open_file(name):
        page, problems = browser.new_page(offline=True), []
        page.set_default_timeout(120_000)
        page.on("pageerror", lambda error: problems.append(error))
        page.on("console", lambda message: message.type == "error" and problems.append(message.text))
        page.on(
            "request", lambda request: request.url.startswith(("file:", "data:", "blob:")) or problems.append(request)
        )
        page.goto((pages / f"{name}.html").as_uri())
        yield page
        page.close()
        assert problems == []

    with chromium() as browser:
        yield open_file


def traces(page, section):
    """Those of each of its charts."""
    return page.locator(f"#{section} .chart").evaluate_all("charts => charts.map(chart => chart.data)")


def texts(page, selector):
    return page.locator(selector).all_text_contents()


def test_both_runs_stand_side_by_side(opened):
    with opened("gpu") as page:
        assert texts(page, "#queues tr:nth-child(2) td")[:4] == ["product", "9", "2h10m → 30s", "4h → 30s"]
        left, right = (each.bounding_box() for each in page.locator("#timeline .chart").all())
        assert left["y"] == right["y"]
        assert left["x"] + left["width"] <= right["x"]
        assert [len(chart[2]["x"]) for chart in traces(page, "timeline")] == [0, 9]
        # At 5h in the first run all four nodes are full, and at 20h they are empty.
        [fill], _ = traces(page, "nodes")
        assert [(round(row[28], 6), row[114]) for row in fill["z"]] == [(1, 0)] * 4

        page.get_by_role("button", name="product").click()

        (used, quota), _ = traces(page, "usage")
        assert (used["x"][:2], used["y"][:2], set(quota["y"])) == ([0, 8], [0, 16], {16})
        assert [chart[0]["y"][1] for chart in traces(page, "waits")] == [0, 9]


def test_each_flavor_is_drawn_against_its_own_quota(opened):
    with opened("flavors") as page:
        assert texts(page, "#usage h3") == ["q · flavor a", "q · flavor b"]
        assert [(max(used["y"]), set(quota["y"])) for used, quota in traces(page, "usage")] == [(0, {2}), (4, {6})]


def test_much_is_paged_grouped_and_searched(opened):
    with opened("crowded") as page:
        assert (len(texts(page, "#queues td button")), len(traces(page, "usage"))) == (12, 3)
        assert texts(page, "#nodes .ytick")[:2] == ["n-0 +2", "n-3 +2"]
        queued, loose = texts(page, "#waiting .reason")
        assert queued.startswith("8 in q1: ")
        assert "quota" in queued
        assert "Insufficient cpu" in loose

        page.get_by_role("button", name="95th percentile").click()
        assert texts(page, "#queues td button")[:3] == ["q1", "q0", "q2"]
        page.locator("#timeline").get_by_role("button", name="Next").click()
        assert texts(page, "#timeline .ytick") == [f"default/job/w-{index}" for index in range(30, 60)]
        page.get_by_label("Find a workload").fill("w-69")
        assert texts(page, "#timeline .ytick") == ["default/job/w-69"]


def test_names_and_messages_stay_text(opened):
    with opened("marked") as page:
        assert texts(page, "#summary h2") == [MARKUP]
        for selector in ("#queues td button", "#nodes .ytick"):
            assert texts(page, selector)[0] == "<b>&lt;"
        assert texts(page, "#usage h3")[0] == "<b>&lt; · flavor <b>&lt;"
        assert texts(page, "#timeline .ytick")[0] == "default/job/<b>&lt;"
        assert "flavor <b>&lt;" in texts(page, "#waiting .reason")[0]
        for section, point in (("timeline", {"curveNumber": 1, "pointNumber": 0}), ("nodes", {"xval": 9, "yval": 0})):
            chart = page.locator(f"#{section} .chart")
            chart.evaluate("(chart, at) => Plotly.Fx.hover(chart, 'xval' in at ? at : [at])", point)
            assert "<b>&lt;" in chart.locator(".hovertext").text_content()


def test_an_empty_run_says_so(opened):
    with opened("empty") as page:
        assert len(texts(page, ".empty")) == 6
