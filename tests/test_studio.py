"""The studio as a conservator uses it, in headless Chromium."""

import contextlib
import http.client
import mimetypes
import re
import shutil
import signal
import urllib.parse
import zipfile
from pathlib import Path

import numpy as np
import psutil
import pytest
import tifffile
from browsing import (
    QUIET,
    download_file,
    drag_mouse,
    open_step,
    press_button,
    run_studio,
    start_project,
    upload_file,
    wait_until_idle,
)
from conftest import find_free_port, make_hole_mask, make_test_image
from hub import run_fake_hub
from PIL import Image
from playwright.sync_api import expect, sync_playwright

import dipst_tf
from dipst_tf.exports.damage_map import _TEXT_LINES_PER_SIDE
from dipst_tf.masks.labels import EXCLUDED, LOSSES
from dipst_tf.projects.repository import ProjectRepository
from dipst_tf.studio.app import build_app

GESSO = np.s_[40:60, 30:70], np.s_[100:125, 130:160]


@pytest.fixture(scope="module")
def studio(tmp_path_factory):
    with run_studio(tmp_path_factory.mktemp("projects")) as (process, address):
        yield psutil.Process(process.pid), address


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:  # without Chromium on PATH, Playwright's own
        yield playwright.chromium.launch(executable_path=shutil.which("chromium"), args=QUIET)


@pytest.fixture
def blank(browser, files):
    with browser.new_context(viewport={"width": 1366, "height": 650}, has_touch=True) as context:
        requests, errors = [], []
        context.on("request", lambda request: requests.append(request.url))
        context.on("weberror", lambda error: errors.append(error.error))
        yield context.new_page()
    assert not errors
    assert [url for url in requests if not url.startswith("http://127.0.0.1:")] == []


@pytest.fixture
def page(blank, studio):
    """On a new project of painting.png, with mask.png loaded."""
    return open_marked_project(blank, studio[1])


def open_marked_project(page, address):
    start_project(page, address, "painting.png")
    open_step(page, "Correct the marks")
    upload_file(page, "Load a mask…", "mask.png")
    press_button(page, "Add")
    expect(page.locator("#marked")).to_contain_text(f"{make_hole_mask(45, 67).sum()} pixels")
    return page


def run_restoration(page, method, number=None):
    open_step(page, "Restore")
    page.get_by_label(re.compile("^Method (?!for)")).select_option(method)
    press_button(page, "Restore the painting")
    if number:
        expect(page.locator("#message")).to_contain_text(f"Result {number} is ready")


def download_marks(page):
    open_step(page, "Correct the marks")
    return np.array(Image.open(download_file(page, "Save the marks")))


def download_image(page):
    open_step(page, "Download")
    return np.array(Image.open(download_file(page, "Download the picture alone")))


def test_from_a_16_bit_scan_without_a_mask_to_an_archive_that_the_command_line_redoes(blank, studio, dipst):
    page, scan, hole_mask = (
        blank,
        make_test_image(160, 200).astype(np.uint16) * 150 + 77,
        make_hole_mask(160, 200, *GESSO),
    )
    scan[hole_mask] = 60_000
    tifffile.imwrite("scan.tif", scan)
    start_project(page, studio[1], "scan.tif")
    drag_mouse(page, (40, 50), (60, 50))
    page.keyboard.press("s")
    drag_mouse(page, (10, 100), (100, 140), (190, 20))
    wait_until_idle(page)
    press_button(page, "Accept")
    expect(page.locator("#correct")).to_be_visible()
    found = download_marks(page) > 0
    assert found[hole_mask].mean() > 0.95 and found[~hole_mask].mean() < 0.05

    open_step(page, "Add evidence")
    drag_mouse(page, (120, 110), (170, 112))
    run_restoration(page, "draft", 1)
    open_step(page, "Download")
    first = tifffile.imread(download_file(page, "Download the picture alone"))
    open_step(page, "Try a patch again")
    drag_mouse(page, (35, 50), (65, 50))
    press_button(page, "Try it again")
    press_button(page, "Keep")
    open_step(page, "Download")
    changed = (tifffile.imread(download_file(page, "Download the picture alone")) != first).any(axis=-1)
    assert changed[GESSO[0]].any() and not changed[70:].any()
    open_step(page, "Compare and retouch")
    press_button(page, "Tratteggio")
    expect(page.locator("#message")).to_contain_text("Result 3 is ready")
    open_step(page, "Download")
    page.get_by_label("Conservator").fill("<i>A & B</i>")
    zipfile.ZipFile(download_file(page, "Download the archive")).extractall()
    result = Path("scan_result_3/scan_result_3.tif")
    np.testing.assert_array_equal(tifffile.imread(result)[~found], scan[~found], strict=True)
    assert dipst(f"redo {result}.json")[:2] == (0, "The pixels match the record.\n")

    page.set_viewport_size({"width": 380, "height": 700})
    page.route("**/report", lambda route: route.fulfill(path=f"{result}.html"))
    page.goto(f"{studio[1]}/report")
    expect(page.get_by_text("<i>A & B</i>")).to_be_visible()
    before, after = (page.get_by_alt_text(f"Close-up A, {when}").bounding_box() for when in ("before", "after"))
    assert before["width"] == 200 and after["y"] > before["y"] + before["height"]


def test_a_killed_studio_loses_nothing_and_a_stroke_made_meanwhile_is_sent_again(blank, monkeypatch):
    port, temporary = find_free_port(), Path("temporary").absolute()
    temporary.mkdir()
    with run_studio("projects", port, TMPDIR=str(temporary)) as (process, address):
        page = open_marked_project(blank, address)
        press_button(page, "Exclude")
        drag_mouse(page, (0, 2), (66, 2))
        run_restoration(page, "tv", 1)
        children = psutil.Process(process.pid).children()
        process.send_signal(signal.SIGKILL)
    assert not psutil.wait_procs(children, 10)[1] or all(
        item.status() == "zombie" for item in children if item.is_running()
    )
    assert not list(temporary.iterdir())
    open_step(page, "Correct the marks")
    drag_mouse(page, (50, 35))
    expect(page.locator("#saved")).to_have_text("Not saved yet")
    expect(page.locator("#message")).to_contain_text("does not answer")
    with run_studio("projects/painting", port) as (_, own_address):
        marks = download_marks(page)  # asked for while the stroke is still on its way
        assert marks[35, 50] == LOSSES and (marks[2] == EXCLUDED).all() and marks[make_hole_mask(45, 67)].all()
        page.close()
        page = page.context.new_page()
        page.route(
            "**/elsewhere",
            lambda route: route.fulfill(content_type="text/html", body=f"<a href={own_address}>Go</a>"),
        )
        page.goto(f"http://127.0.0.1:{find_free_port()}/elsewhere")
        page.get_by_text("Go").click()
        expect(page.locator("#caption")).to_contain_text("Result 1")
        np.testing.assert_array_equal(download_marks(page), marks)


def test_each_tab_has_its_own_painting_and_undo_stays_within_it(page, studio):
    other = page.context.new_page()
    other.goto(studio[1])
    press_button(other, "Try the example")
    expect(other.locator("#name")).to_have_value("example")
    for _ in range(4):
        other.keyboard.press("Control+z")
    expect(other.locator("#marked")).to_contain_text(re.compile("^0 pixels"))
    other.keyboard.press("Control+Shift+z")
    expect(other.locator("#marked")).not_to_contain_text(re.compile("^0 pixels"))
    np.testing.assert_array_equal(download_marks(page) > 0, make_hole_mask(45, 67))

    run_restoration(other, "tv", 1)
    open_step(other, "Download")
    zipfile.ZipFile(download_file(other, "Download the archive")).extractall()
    assert Path("example_result_1/inputs/example.png").is_file()


def test_results_are_kept_and_labelled_and_the_one_on_screen_is_downloaded(page, dipst):
    open_step(page, "Restore")
    page.get_by_text("More choices").click()
    page.get_by_label("Variants").fill("3")
    run_restoration(page, "tv")
    expect(page.locator("#message")).to_have_text("This method has only one fill to give. Set Variants to 1.")
    run_restoration(page, "draft", 1)
    page.get_by_label("Compare with").select_option("disagreement")
    wait_until_idle(page)
    first = download_image(page)
    page.locator("#strip [data-result='3']").click()
    wait_until_idle(page)
    assert (download_image(page) != first).any()
    archives = [download_file(page, "Download the archive")]
    open_step(page, "Correct the marks")
    press_button(page, "Widen")
    open_step(page, "Download")
    expect(page.locator("#warnings")).to_be_visible()
    run_restoration(page, "patch", 4)
    expect(page.locator("#warnings")).to_be_hidden()
    expect(page.locator("#strip li")).to_have_count(6)
    open_step(page, "Download")
    for archive in [*archives, download_file(page, "Download the archive")]:
        zipfile.ZipFile(archive).extractall()
    assert [dipst(f"redo painting_result_{n}/painting_result_{n}.png.json")[0] for n in (3, 4)] == [0, 0]
    np.testing.assert_array_equal(
        *(Image.open(f"{directory}painting_result_3.png") for directory in ("", "painting_result_3/"))
    )


@pytest.mark.parametrize("rows", [14, 31])
def test_a_mask_that_could_be_read_either_way_is_shown_and_can_be_inverted(page, rows):
    Image.fromarray(hole_mask := ~make_hole_mask(45, 67, np.s_[:rows])).save("large.png")
    Image.open("large.png").convert("L").save("large.png")
    upload_file(page, "Load a mask…", "large.png")
    expect(page.locator("#mask-summary")).to_contain_text(re.compile(r"large.png marks [\d.]+% .* invert it"))
    press_button(page, "Replace")
    before = download_marks(page) > 0
    upload_file(page, "Load a mask…", "large.png")
    press_button(page, "Invert it")
    wait_until_idle(page)
    press_button(page, "Replace")
    after = download_marks(page) > 0
    assert (before != after).all() and any(np.array_equal(item, hole_mask) for item in (before, after))


def test_a_bad_file_is_named_as_text_and_costs_nothing(page, studio):
    Path("&lt;b&gt;.png").write_text("no picture")
    upload_file(page, "Load a mask…", "&lt;b&gt;.png")
    expect(page.locator("#message")).to_contain_text("The mask &lt;b&gt;.png is not a TIFF")
    assert download_marks(page).any()
    page.goto(studio[1])
    upload_file(page, "Open a scan…", "&lt;b&gt;.png")
    expect(page.locator("#message")).to_contain_text("The scan &lt;b&gt;.png is not a TIFF")


def test_a_guide_is_aligned_by_clicking_points(blank, studio):
    page, scan = blank, Image.fromarray(make_test_image(200, 200))
    scan.save("scan.png")
    scan.convert("L").transpose(Image.Transpose.FLIP_LEFT_RIGHT).resize((300, 300)).save("mirror.png")
    start_project(page, studio[1], "scan.png")
    open_step(page, "Add evidence")
    upload_file(page, "Add a guide…", "mirror.png")
    expect(page.get_by_role("button", name="Match points…")).to_be_visible()
    wait_until_idle(page)
    press_button(page, "Match points…")
    expect(page.locator("#matching")).to_be_visible()
    for x, y in [(0.1, 0.1), (0.9, 0.15), (0.85, 0.9), (0.1, 0.8)]:
        for name, across in (("The scan", x), ("The guide", 1 - x)):
            size = (masked_image := page.get_by_label(name, exact=True)).bounding_box()["width"]
            masked_image.click(position={"x": across * size, "y": y * size})
    press_button(page, "Align")
    wait_until_idle(page)
    expect(page.locator("#fit")).to_contain_text(re.compile(r"matches (9\d|100)%"))


def test_slow_steps_show_progress_and_cancel_ends_their_process(page, studio):
    held = []
    page.route(
        "**/api/projects/*",
        lambda route: held.append(route) if route.request.method == "POST" else route.continue_(),
    )
    press_button(page, "Select by colour")
    drag_mouse(page, (5, 5))
    expect(page.locator("#working")).to_be_visible()
    held.pop().continue_()
    page.unroute_all()
    run_restoration(page, "dip")
    expect(page.locator("progress")).to_have_attribute("value", re.compile(r"\d"))
    working = max(studio[0].children(), key=lambda child: child.memory_info().rss)
    press_button(page, "Cancel")
    expect(page.locator("#message")).to_contain_text("Cancelled")
    working.wait(5)
    run_restoration(page, "draft", 1)


def test_the_first_download_of_vgg16_may_be_refused_hang_or_succeed(blank, monkeypatch):
    with run_fake_hub() as hub:
        monkeypatch.delenv("DIPST_VGG16", raising=False)
        monkeypatch.setenv("HF_HUB_ETAG_TIMEOUT", "1500000000")  # as mirrors advise
        cache = Path("cache").absolute()
        with run_studio("projects", HF_ENDPOINT=hub.address, XDG_CACHE_HOME=str(cache)) as (_, address):
            page = open_marked_project(blank, address)
            page.get_by_label("Brush size").fill("120")
            drag_mouse(page, (28, 20), (28, 26))
            press_button(page, "Widen")
            hub.mode = "refusing"
            run_restoration(page, "best")
            expect(page.locator("#message")).to_contain_text("Cannot download VGG16")
            hub.mode = "hanging"
            press_button(page, "Restore the painting")
            expect(page.locator("#message")).to_contain_text("Downloading VGG16")
            press_button(page, "Cancel")
            expect(page.locator("#message")).to_contain_text("Cancelled")
            assert not list(cache.rglob("*.safetensors"))
            hub.mode = "available"
            run_restoration(page, "best", 1)
    assert len(list(cache.rglob("*.safetensors"))) == 1


def test_a_project_is_deleted_only_when_asked_twice(blank, studio):
    page = blank
    start_project(page, studio[1], shutil.copy("painting.png", "doomed.png"))
    name, answers = page.input_value("#name"), iter([True, False, True, True])
    page.goto(studio[1])
    page.on("dialog", lambda dialog: dialog.accept() if next(answers) else dialog.dismiss())
    press_button(page, f"Delete {name}")
    expect(page.get_by_role("link", name=name, exact=True)).to_have_count(1)
    directory = Path(page.inner_text("#directory"), name)
    assert directory.is_dir()
    press_button(page, f"Delete {name}")
    expect(page.get_by_role("link", name=name, exact=True)).to_have_count(0)
    assert not directory.exists() and Path("painting.png").exists()


def test_it_answers_only_its_own_page_on_loopback_and_serves_no_other_file(page, studio):
    def get_status(path, method="GET", **headers):
        connection = http.client.HTTPConnection(studio[1].removeprefix("http://"))
        connection.request(method, path, headers={key.replace("_", "-"): value for key, value in headers.items()})
        return connection.getresponse().status

    own = "/api" + urllib.parse.urlsplit(page.url).path
    assert {c.laddr.ip for c in studio[0].net_connections() if c.status == psutil.CONN_LISTEN} == {"127.0.0.1"}
    assert get_status(own) == get_status("/", Sec_Fetch_Site="cross-site") == 200
    assert get_status("/", Host="gallery.invalid") == 400
    assert get_status(f"{own}/thumbnail", Sec_Fetch_Site="cross-site") == 403
    assert get_status(own, "DELETE") == get_status(own, "DELETE", X_Studio="1", Origin="http://127.0.0.1:1") == 403
    for path in (
        "/static/../app.py",
        "/api/projects/../thumbnail",
        "/api/projects/%2e%2e",
        f"{own}/project.sqlite",
    ):
        assert get_status(path) >= 400


def test_scripts_keep_their_media_type_whatever_the_system_says(tmp_path):
    mimetypes.add_type("text/plain", ".js")
    with contextlib.closing(ProjectRepository(tmp_path)) as repository:
        (static_files,) = (
            route.app for route in build_app(repository).routes if getattr(route, "path", "") == "/static"
        )
        response = static_files.file_response(*static_files.lookup_path("dom.js"), {"headers": []})
    assert response.media_type == "text/javascript"


def test_the_selection_survives_a_reload_and_a_cancel_and_the_whole_job_is_in_view(page):
    run_restoration(page, "tv", 1)
    run_restoration(page, "draft", 2)
    page.locator("#strip [data-result='1']").click()
    run_restoration(page, "dip")
    expect(page.locator("#working")).to_be_visible()
    page.reload()
    open_step(page, "Restore")
    page.get_by_label(re.compile("^Method (?!for)")).focus()
    page.keyboard.press("Escape")
    expect(page.locator("#message")).to_contain_text("Cancelled")
    for step in page.get_by_role("navigation").get_by_role("button").all():
        step.click()
        expect(page.locator("#caption")).to_be_in_viewport(ratio=1)
        assert page.locator("aside > section:visible").evaluate(
            "(panel) => panel.scrollHeight <= panel.clientHeight"
        )
    expect(page.locator("#caption")).to_contain_text("Result 1")
    expect(page.get_by_role("button", name="Download the archive")).to_be_in_viewport(ratio=1)


def test_a_picked_colour_is_the_paints_and_escape_drops_a_stroke(page):
    open_step(page, "Add evidence")
    press_button(page, "Pick a colour")
    drag_mouse(page, (28.5, 20.5))
    expect(page.locator("#colour")).to_have_value("#" + bytes(make_test_image(45, 67)[20, 28]).hex())
    open_step(page, "Correct the marks")
    page.locator("main canvas").hover(position={"x": 400, "y": 120})
    page.mouse.down()
    page.keyboard.press("Escape")
    page.mouse.up()
    np.testing.assert_array_equal(download_marks(page) > 0, make_hole_mask(45, 67))


def test_the_status_is_true_after_a_refused_stroke_and_a_double_click(page):
    page.route(
        "**/api/projects/*",
        lambda route: (
            route.fulfill(status=422, json={"message": "Disk full."})
            if route.request.method == "POST"
            else route.continue_()
        ),
    )
    drag_mouse(page, (5, 5))
    expect(page.locator("#saved")).to_have_text("The last change was refused")
    page.unroute_all()
    open_step(page, "Restore")
    page.locator("[data-choice=lacunae]").select_option("neutral")
    page.get_by_role("button", name="Restore the painting").dblclick()
    expect(page.locator("#message")).to_have_text("Result 1 is ready.")
    expect(page.locator("#strip li")).to_have_text([re.compile("neutral lacunae")])


def test_the_divider_follows_a_finger_and_the_arrow_keys(page):
    def read_split():
        return page.evaluate("import('/static/viewer.js').then((viewer) => viewer.view.split)")

    run_restoration(page, "tv", 1)
    expect(page.locator("#compare")).to_be_visible()
    box, session = page.locator("main canvas").bounding_box(), page.context.new_cdp_session(page)
    for kind, fraction in (("touchStart", 0.5), ("touchMove", 0.4), ("touchMove", 0.25), ("touchEnd", None)):
        points = [{"x": fraction * box["width"], "y": box["y"] + 99}] if fraction else []
        session.send("Input.dispatchTouchEvent", {"type": kind, "touchPoints": points})
    wait_until_idle(page)
    assert read_split() == pytest.approx(0.25, abs=0.01)
    page.keyboard.press("ArrowRight")
    assert read_split() == pytest.approx(0.29, abs=0.01)


def test_three_dropped_scans_become_projects_that_can_be_renamed_and_searched(blank):
    with run_studio("St. Mary") as (_, address):
        blank.goto(address)
        blank.evaluate(
            """(bytes) => {
              const dataTransfer = new DataTransfer();
              for (const name of "abc") dataTransfer.items.add(new File([new Uint8Array(bytes)], `${name}.png`));
              dispatchEvent(new DragEvent("drop", { dataTransfer }));
            }""",
            list(Path("painting.png").read_bytes()),
        )
        expect(blank.locator("#projects li")).to_have_count(3)
        blank.once("dialog", lambda dialog: dialog.accept("Pietà"))
        press_button(blank, "Rename b")
        expect(blank.get_by_role("link", name="Pietà")).to_be_visible()
        blank.get_by_label("Search the projects").fill("pieta")
        expect(blank.locator("#projects li")).to_have_count(1)
    assert Path("St. Mary", "b").is_dir()


def test_the_report_of_a_tall_panel_is_legible_on_a_phone_and_whole_on_a4(blank):
    hole_mask = np.zeros((900, 150), bool)
    hole_mask[::6, ::6] = True
    dipst_tf.restore(make_test_image(900, 150), hole_mask, method="tv").save("tall.png", report=True)
    blank.set_viewport_size({"width": 390, "height": 700})
    blank.set_content(Path("tall.png.html").read_text())
    assert blank.evaluate("document.documentElement.scrollWidth") <= 390
    line_count = """(cell) => {
      const range = new Range();
      range.selectNodeContents(cell);
      return range.getClientRects().length;
    }"""
    assert blank.locator(".totals td").first.evaluate(line_count) == 1
    blank.set_viewport_size({"width": 658, "height": 986})  # A4 within its margins
    blank.emulate_media(media="print")
    assert all(item.bounding_box()["height"] < 930 for item in blank.locator("#stack, figure:visible").all())
    dots_per_pixel = 0.75 * blank.locator("#map").evaluate("(image) => image.height / image.naturalHeight")
    assert 0.6 * 1200 / _TEXT_LINES_PER_SIDE * dots_per_pixel > 6
