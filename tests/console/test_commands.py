"""`moorage console` on files, and what both commands refuse."""

import socket
import stat
import subprocess
from pathlib import Path

import pytest
import urllib3
from playwright.sync_api import expect

from tests.console.browsing import opened, row
from tests.console.local import LocalConsole
from tests.rig.browser import chromium
from tests.rig.moorage import PROGRAM, bytecode_cache

EXAMPLE = Path(__file__).parents[2] / "examples" / "gpu-racks.yaml"


@pytest.fixture(scope="module")
def local(tmp_path_factory):
    """Its browser only notes what it is asked to open."""
    folder = tmp_path_factory.mktemp("console")
    (browser := folder / "browser").write_text(
        f'#!/bin/sh\necho "$@" > {folder}/noting && mv {folder}/noting {folder}/opened\n'
    )
    browser.chmod(0o700)
    with LocalConsole("-f", EXAMPLE, log_dir=folder, browser=browser) as local:
        local.wait_until((folder / "opened").exists)
        local.opened = (folder / "opened").read_text().strip()
        yield local


def test_only_its_key_reads_it_and_only_by_a_loopback_name(local):
    def status(key, **headers):
        return urllib3.request(
            "GET", f"{local.url}api/v1/nodes", headers={"Authorization": f"Bearer {key}", **headers}
        ).status

    assert local.url.startswith("http://127.0.0.1:")
    assert [status(local.key), status(local.key[:-1]), status(local.key, Host="example.com")] == [200, 401, 403]
    assert urllib3.request("POST", local.url, body="key=<guess>").status == 401


def test_other_users_can_see_the_key_neither_in_the_browsers_arguments_nor_in_a_file(local):
    assert local.key not in local.opened
    assert stat.S_IMODE(Path(local.opened.removeprefix("file://")).parent.stat().st_mode) == 0o700


@pytest.mark.browser
def test_the_browser_that_it_opens_is_signed_in_and_another_is_asked_for_the_key(local):
    with chromium() as browser, opened(browser, local.url) as page:
        expect(page.get_by_label("Key")).to_be_visible()
        page.goto(local.opened, wait_until="commit")
        expect(row(page, "research")).to_be_visible()
        page.reload()
        page.get_by_role("link", name="Workloads").click()
        expect(row(page, "train")).to_contain_text("JobSet in default")


@pytest.mark.parametrize(
    ("arguments", "status", "saying"),
    [
        ("run console", 2, "the memory bus has one only in the process that schedules"),
        ("console -f absent.yaml", 2, "absent.yaml"),
        ("console --bus memory", 2, "only Kafka keeps"),
        (f"console -f {EXAMPLE} --port TAKEN --no-browser", 1, "the console cannot listen on 127.0.0.1:"),
    ],
)
def test_what_cannot_work_is_refused_in_one_line(arguments, status, saying):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        command = [PROGRAM, *arguments.replace("TAKEN", str(taken.getsockname()[1])).split()]
        done = subprocess.run(command, capture_output=True, text=True, env=bytecode_cache(), timeout=120, check=False)
    [line] = done.stderr.splitlines()
    assert (done.returncode, saying in line) == (status, True), line
