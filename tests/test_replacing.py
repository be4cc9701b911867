"""What `--force` and a directory's rerun may replace or remove."""

import json
import shutil
from pathlib import Path

import pytest

import dipst_tf

RESTORE = "restore painting.png mask.png --method tv"
OPTIMIZER = "--set steps=1 --set thin_depth=0 --set samples=1"


@pytest.fixture
def scans(files):
    for directory in ("scans", "regions"):
        Path(directory).mkdir()
    shutil.copy("painting.png", "scans/a.png")


def test_a_forced_rerun_with_other_pixels_keeps_the_text(files, dipst):
    dipst(f"{RESTORE} -o r.png --title T --notes N")
    assert dipst(f"{RESTORE} -o r.png --force --grow 1 --notes M")[0] == 0
    assert json.loads(Path("r.png.json").read_text())["treatment"]["report"]["text"] == {
        "title": "T",
        "notes": "M",
    }


@pytest.mark.parametrize("name", ["r.layers.psd", "r.mask.png", "r.png.html", "r.variant2.png"])
def test_a_forced_rerun_does_not_replace_an_edited_sidecar(name, files, dipst):
    line = "restore painting.png mask.png --method patch --variants 2 -o r.png --layers --report --force"
    dipst(line)
    Path(name).write_bytes(content := Path(name).read_bytes() + b"edited")
    status, _, message = dipst(line)
    assert status == 2 and f"{name} has been changed" in message and Path(name).read_bytes() == content


@pytest.mark.parametrize(
    "other_line", [f"{RESTORE} -o r.tif --layers --force", "restore painting.png r.mask.png -o s.png"]
)
def test_a_forced_rerun_neither_removes_nor_changes_a_mask_that_another_result_uses(other_line, files, dipst):
    dipst(f"{RESTORE} -o r.png --layers")
    assert dipst(other_line)[0] == 0
    content = Path("r.mask.png").read_bytes()
    status, _, message = dipst(f"{RESTORE} -o r.png --layers --grow 1 --force")
    assert status == 2 and "also belongs to" in message
    assert dipst(f"{RESTORE} -o r.png --force")[0] == 0
    assert Path("r.mask.png").read_bytes() == content and not Path("r.fill.png").exists()


def test_a_forced_history_replaces_only_its_own_event_files(files, dipst):
    Path("logs").mkdir()
    (foreign := Path("logs/events.out.tfevents.1.training")).write_bytes(b"loss/generator")
    for flag in ("", "--force"):
        assert dipst(f"restore painting.png mask.png -o r.png {OPTIMIZER} --history logs {flag}")[0] == 0
    assert foreign.exists() and len(list(Path("logs").glob("events.*"))) == 2


def test_a_directory_rerun_with_a_history_adds_the_reports(scans, dipst):
    line = f"restore scans mask.png -o out {OPTIMIZER} --history logs"
    dipst(line)
    contents = {path: path.read_bytes() for path in (Path("out/a.png"), *Path("logs/a").iterdir())}
    assert dipst(line, "--report")[0] == 0 and Path("out/a.png.html").exists()
    assert all(path.read_bytes() == content for path, content in contents.items())
    assert "Skipped" in dipst(line, "--report")[2]


def test_a_scan_that_a_directory_of_regions_lacks_is_an_error(scans, dipst):
    shutil.copy("painting.png", "scans/b.png")
    shutil.copy("mask.png", "regions/a.png")
    status, _, messages = dipst("restore scans mask.png --within regions -o out --method tv")
    assert status == 1 and "no mask for b.png in regions" in messages
    assert [path.name for path in Path("out").glob("*.png")] == ["a.png"]


def test_an_interrupted_history_is_replaced_by_the_same_request_alone(files):
    def interrupt_optimizer(_):
        if Path("logs/losses.csv").exists():
            raise KeyboardInterrupt

    options = {"overrides": {"steps": 2, "thin_depth": 0, "samples": 1}, "history": "logs"}
    with pytest.raises(KeyboardInterrupt):
        dipst_tf.restore("painting.png", "mask.png", progress=interrupt_optimizer, **options)
    with pytest.raises(dipst_tf.InputError, match="already holds"):
        dipst_tf.restore("painting.png", "mask.png", seed=1, **options)
    assert dipst_tf.restore("painting.png", "mask.png", **options).history
    with pytest.raises(dipst_tf.InputError, match="already holds"):
        dipst_tf.restore("painting.png", "mask.png", **options)
