"""Records, redoing them, reports and directories."""

import base64
import hashlib
import io
import json
import re
import shutil
from pathlib import Path

import numpy as np
import pytest
from conftest import make_hole_mask, make_test_image
from PIL import Image

RESTORE = "restore painting.png mask.png"


def hash_file(name):
    return hashlib.sha256(Path(name).read_bytes()).hexdigest()


@pytest.mark.parametrize(
    "how",
    [
        "--set steps=1 --style style.png --seed 4",
        "--method hybrid --config dipst_draft --set thin_depth=0",
        "--method gan --grow 2",
        "--method patch --exclude frame.png",
        "--config dipst_paper --set steps=2 --set widths=[8]",
    ],
)
def test_a_record_redoes_its_fill_after_the_project_has_moved(how, files, dipst, tmp_path_factory):
    Image.fromarray(make_test_image(64, 64, top=0)).save("style.png")
    Image.fromarray(make_hole_mask(45, 67, np.s_[:9])).save("frame.png")
    assert dipst(f"{RESTORE} -o out/o.tif {how}")[0] == 0
    record = json.loads(Path("out/o.tif.json").read_text())
    assert record["treatment"]["scan"]["file"] == {"path": "../painting.png", "sha256": hash_file("painting.png")}
    assert record["result"] == {"path": "o.tif", "sha256": hash_file("out/o.tif")}
    assert record["pixels_sha256"] == hashlib.sha256(Image.open("out/o.tif").tobytes()).hexdigest()
    (fill,) = record["treatment"]["fills"]
    assert (
        bool({"weights", "generator"} & fill["inputs"].keys())
        == (fill["precision"] is not None)
        == ("patch" not in how)
    )
    moved = shutil.move(
        shutil.copytree(files, files.with_name(files.name + "copy")), tmp_path_factory.mktemp("moved")
    )
    Path("painting.png").unlink()
    assert dipst("redo", Path(moved, "out", "o.tif.json"))[:2] == (0, "The pixels match the record.\n")


def test_redo_tells_other_pixels_and_other_inputs(files, dipst):
    dipst(f"{RESTORE} -o o.png --method patch")
    record = json.loads(Path("o.png.json").read_text())
    settings = record["treatment"]["fills"][0]["settings"]
    settings["seed"] = 1
    Path("other.json").write_text(json.dumps(record))
    status, verdict, _ = dipst("redo other.json")
    assert status == 1 and "do not match" in verdict

    Path("mask.png").rename("old.png")
    Image.fromarray(make_hole_mask(45, 67, np.s_[:3])).save("mask.png")
    assert "not the recorded file" in dipst("redo o.png.json --input mask=mask.png")[2]
    assert dipst("redo o.png.json --input mask=old.png -o again.png")[0] == 0
    assert hash_file("again.png") == hash_file("o.png")
    assert "never overwritten" in dipst("redo o.png.json --input mask=old.png -o old.png --force")[2]
    assert "not a restoration record" in dipst("redo o.png")[2]

    settings["server"] = "127.0.0.1:1"
    Path("other.json").write_text(json.dumps(record))
    assert "Name it with --server" in dipst("redo other.json --input mask=old.png")[2]


def test_the_report_holds_all_it_shows_and_keeps_names_as_text(files, dipst):
    assert dipst(f"{RESTORE} --set steps=2 --set thin_depth=0 --report -o", "a<b>&.png")[0] == 0
    page = Path("a<b>&.png.html").read_text()
    assert "a&lt;b&gt;&amp;.png" in page and "a<b>" not in page and "<polyline" in page
    sources = re.findall(r'src="([^"]*)"', page)
    after, before, *_, layer = (
        np.array(Image.open(io.BytesIO(base64.b64decode(s.removeprefix("data:image/png;base64,")))))
        for s in sources
    )
    np.testing.assert_array_equal(before, Image.open("painting.png"))
    np.testing.assert_array_equal(after, Image.open("a<b>&.png"))
    np.testing.assert_array_equal(layer, np.insert(after, 3, 255, axis=2) * make_hole_mask(45, 67)[..., None])


def test_an_unrelated_json_is_not_replaced_but_a_killed_saves_record_is(files, dipst):
    Path("o.png.json").write_text("{}")
    assert "exists" in dipst(f"{RESTORE} -o o.png --method tv")[2]
    dipst(f"{RESTORE} -o o.png --method tv --force")
    Path("o.png").unlink()
    assert dipst(f"{RESTORE} -o o.png --method tv")[0] == 0


def test_a_directory_goes_on_past_bad_files_and_skips_what_is_done(files, dipst):
    for directory in ("scans/deep", "masks/deep"):
        Path(directory).mkdir(parents=True)
    for scan, mask in {
        "Café.JPG": "cafe\u0301_mask.png",
        "deep/b.png": "deep/b.bmp",
        "bad.png": "bad.png",
    }.items():
        Image.open("painting.png").save(f"scans/{scan}")
        Image.open("mask.png").save(f"masks/{mask}")
    Path("scans/bad.png").write_text("no picture")
    shutil.copy("painting.png", "scans/alone.png")
    line = "restore scans masks -o scans/done --method tv"

    status, _, messages = dipst(line)
    assert status == 1 and messages.count("Wrote") == 2
    assert [line.split(":")[1] for line in messages.splitlines()[-2:]] == [" alone.png", " bad.png"]
    assert {p.name for p in Path("scans/done").rglob("*.json")} == {"Café.tif.json", "b.png.json"}
    Path("scans/bad.png").unlink()
    Path("scans/alone.png").unlink()
    status, _, messages = dipst(line)
    assert (status, messages.count("Skipped"), messages.count("Wrote")) == (0, 2, 0)

    Image.fromarray(make_hole_mask(45, 67, np.s_[:3])).save("masks/deep/b.bmp")
    assert dipst(line)[0] == 1 and dipst(f"{line} --force")[2].count("Wrote") == 1
    assert dipst(f"{line} --grow 1 --force")[2].count("Wrote") == 2
    assert "holds inputs" in dipst("restore scans masks -o masks --force")[2]
