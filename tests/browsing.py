"""Running a studio, and working its page as a person does."""

import contextlib
import os
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
from playwright.sync_api import expect

QUIET = ["--disable-quic", "--disable-background-networking", "--disable-component-update", "--disable-sync"]
expect.set_options(timeout=60_000)


@contextlib.contextmanager
def run_studio(position, port=0, **environment):
    command = [sys.executable, "-m", "dipst_tf", "studio", position, f"--port={port}"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True, env=os.environ | environment) as process:
        try:
            yield process, re.search(r"http://\S+", process.stderr.readline()).group()
        finally:
            process.terminate()


def press_button(page, name):
    page.get_by_role("button", name=name, exact=True).first.click()


def open_step(page, name):
    page.get_by_role("navigation").get_by_role("button", name=name, exact=True).click()


def upload_file(page, button, path):
    with page.expect_file_chooser() as chooser:
        press_button(page, button)
    chooser.value.set_files(path)


def wait_until_idle(page):
    expect(page.locator("#saved")).to_have_text(re.compile("^Saved|refused"))
    expect(page.locator("#working")).to_be_hidden()
    page.evaluate("new Promise((drawn) => requestAnimationFrame(() => requestAnimationFrame(drawn)))")
    expect(page.locator("main canvas")).to_have_attribute("aria-busy", "false")


def start_project(page, address, path):
    page.goto(address)
    upload_file(page, "Open a scan…", path)
    wait_until_idle(page)


def download_file(page, button):
    with page.expect_download(timeout=120_000) as started:
        press_button(page, button)
    started.value.save_as(started.value.suggested_filename)
    return Path(started.value.suggested_filename)


def drag_mouse(page, *points):
    """Through `points` of the painting, each an x and a y."""
    box, view = (
        page.locator("main canvas").bounding_box(),
        page.evaluate("import('/static/viewer.js').then((m) => m.view)"),
    )
    first, *rest = np.array(points) * view["scale"] + [box["x"] + view["x"], box["y"] + view["y"]]
    page.mouse.move(*first)
    page.mouse.down()
    for point in rest:
        page.mouse.move(*point, steps=3)
    page.mouse.up()
