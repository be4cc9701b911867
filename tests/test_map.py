"""The damage map and the treatment report."""

import csv
from pathlib import Path
from xml.etree import ElementTree

import cv2
import numpy as np
import pytest
from conftest import make_hole_mask, make_test_image
from PIL import ExifTags, Image

import dipst_tf
from dipst_tf.exports.markup import escape_csv_cell

SCAN = make_test_image(200, 300)
SVG = "{http://www.w3.org/2000/svg}"
LOSS = make_hole_mask(200, 300, np.s_[20:70, 30:130])
CRACK = make_hole_mask(200, 300, np.s_[150:152, 50:250])


def read_rows(name):
    return list(csv.DictReader(Path(name).read_text().splitlines()))


def test_losses_and_cracks_are_measured_in_the_scans_own_units(files, dipst):
    Image.fromarray(SCAN).save("scan.tif", dpi=(254, 254))  # ten pixels to a millimetre
    Image.fromarray(LOSS | CRACK).save("damage.png")
    status, totals, _ = dipst("map scan.tif damage.png -o map.csv -o map.svg -o map.png")
    assert status == 0 and "losses (1): 0.50 cm²" in totals
    loss, crack = read_rows("map.csv")
    assert (loss["kind"], loss["area_px"], float(loss["area_cm2"]), loss["left"]) == ("losses", "5000", 0.5, "30")
    assert crack["kind"] == "cracks" and float(crack["length_mm"]) == pytest.approx(20, abs=0.3)
    groups = {item.get("id"): item for item in ElementTree.parse("map.svg").iter(f"{SVG}g")}
    assert [len(groups[kind].findall(f"{SVG}path")) for kind in ("losses", "cracks")] == [1, 1]
    assert {(0, 0x72, 0xB2), (0xD5, 0x5E, 0)} <= {colour for _, colour in Image.open("map.png").getcolors(9999)}
    assert dipst("map scan.tif damage.png -o map.csv")[0] == 2
    assert dipst("map scan.tif damage.png -o damage.png --force")[0] == 2


@pytest.mark.parametrize("dpi", [72, 96, 1])
def test_a_placeholder_resolution_gives_no_centimetres(files, dpi):
    Image.fromarray(SCAN).save("scan.tif", dpi=(dpi, dpi))
    dipst_tf.map("scan.tif", LOSS).save("map.csv")
    assert "area_cm2" not in read_rows("map.csv")[0]
    assert dipst_tf.map("scan.tif", LOSS, dpi=127).areas[0].area_cm2 == pytest.approx(2)


@pytest.mark.parametrize("angle", range(0, 90, 15))
def test_a_cracks_length_does_not_depend_much_on_its_direction(angle):
    end = 10 + np.rint(170 * np.array([np.cos(np.radians(angle)), np.sin(np.radians(angle))])).astype(int)
    line = cv2.line(np.zeros((200, 300), np.uint8), (10, 10), end.tolist(), 1, 2)
    assert dipst_tf.map(SCAN, line > 0).areas[0].length_px == pytest.approx(170, rel=0.04)


def test_another_tools_classes_are_kept_apart():
    mask = np.zeros_like(SCAN)
    mask[LOSS], mask[70:90, 30:60], mask[100:120, 200:220] = (128, 0, 0), (0, 128, 0), (0, 128, 0)
    totals = {item.kind: (item.number, item.area_px) for item in dipst_tf.map(SCAN, mask).totals}
    assert totals == {"class #800000": (1, 5000), "class #008000": (2, 1000)}


def test_a_users_text_stays_text(files, dipst):
    text = '<script>alert("&")</script>'
    Image.fromarray(SCAN).save(name := "<b>&.png")
    dipst_tf.map(name, LOSS).save("map.svg")
    assert ElementTree.parse("map.svg").find(f"{SVG}title").text == f"Damage map: {name}"
    options = [part for key in ("title", "number", "conservator", "notes") for part in (f"--{key}", key + text)]
    assert dipst("restore painting.png mask.png -o out.png --method tv", *options)[0] == 0
    page = Path("out.png.html").read_text()
    assert "<script" not in page and "Damage map" in page
    assert all(f"{key}&lt;script&gt;" in page for key in ("title", "number", "conservator", "notes"))
    assert escape_csv_cell(" =1+1") == "' =1+1"


def test_specks_are_totalled_in_one_row_and_not_numbered(files, dipst):
    specks = make_hole_mask(200, 300, np.s_[100:103, 10:290:10], np.s_[180:184, 10:15])
    Image.fromarray(SCAN).save("scan.tif", dpi=(254, 254))
    Image.fromarray(LOSS | specks).save("damage.png")
    totals = dipst("map scan.tif damage.png -o map.csv -o map.svg")[1]
    assert "losses (30): 0.51 cm²" in totals and "Specks under 16 px (28)" in totals
    rows = [(row["number"], row["area_px"], row["item_count"]) for row in read_rows("map.csv")]
    assert rows == [("1", "5000", "1"), ("2", "20", "1"), ("", "84", "28")]
    paths = [path.get("d") for path in ElementTree.parse("map.svg").iter(f"{SVG}path")]
    assert [path.count("M") for path in paths] == [1, 1, 28]
    for min_area, row_count in ((0, 30), ("0.2mm2", 3), ("0.21mm2", 2)):
        damage_map = dipst_tf.map("scan.tif", "damage.png", min_area=min_area)
        assert (len(damage_map.areas), damage_map.totals[0].area_px) == (row_count, 5104)


@pytest.mark.parametrize(
    ("name", "dpi", "exif_tags", "resolution"),
    [
        ("scan.jpg", 101, {}, None),
        ("scan.jpg", 600, {ExifTags.Base.FocalLength: 50.0}, None),
        ("scan.jpg", 600, {}, "600 dpi, as the scan's file states"),
        ("scan.tif", 101, {}, "101 dpi, as the scan's file states"),
    ],
)
def test_an_area_names_its_resolution_and_a_cameras_is_not_trusted(name, dpi, exif_tags, resolution, files):
    exif = Image.Exif()
    exif.get_ifd(ExifTags.IFD.Exif).update(exif_tags)
    Image.fromarray(SCAN).save(name, dpi=(dpi, dpi), **({"exif": exif} if exif_tags else {}))
    (area,) = dipst_tf.map(name, LOSS).areas
    assert (area.resolution, area.area_cm2 is None) == (resolution, resolution is None)
    assert dipst_tf.map(name, LOSS, dpi=50).areas[0].resolution == "50 dpi, as given"
