"""Files of every depth and colour space are read, filled and shown as they declare."""

import base64
import io
import re
import shutil
from pathlib import Path

import imagecodecs
import numpy as np
import pytest
import tifffile
from conftest import ROOT, make_hole_mask, make_test_image
from PIL import Image, ImageCms, PngImagePlugin

import dipst_tf

PAINTING = make_test_image(45, 67)
HOLE_MASK = make_hole_mask(45, 67)
DEEP = PAINTING * np.uint16(256) + np.random.default_rng(0).integers(256, size=PAINTING.shape, dtype=np.uint16)


def restore_painting(painting, mask=HOLE_MASK, **options):
    return dipst_tf.restore(painting, mask, **options or {"method": "tv"})


def render_srgb(path):
    """A pixel in sRGB, by Pillow and LittleCMS alone."""
    image = Image.open(path)
    profile = io.BytesIO(image.info["icc_profile"])
    return ImageCms.profileToProfile(image, profile, ImageCms.createProfile("sRGB")).getpixel((0, 0))


@pytest.mark.parametrize(
    ("chunk", "body", "stored", "expected"),
    [
        (b"gAMA", (100_000).to_bytes(4), (50, 50, 50), (122, 122, 122)),
        (b"cICP", bytes([1, 8, 0, 1]), (50, 50, 50), (122, 122, 122)),
        (b"cICP", bytes([12, 13, 0, 1]), (234, 51, 35), (255, 0, 0)),  # sRGB's red in Display P3
    ],
)
def test_a_pngs_colour_space_survives_as_tiff_and_as_png(chunk, body, stored, expected, files):
    (chunks := PngImagePlugin.PngInfo()).add(chunk, body)
    Image.new("RGB", (67, 45), stored).save("in.png", pnginfo=chunks)
    for output in ("o.tif", "o.png"):
        restore_painting("in.png").save(output)
    assert render_srgb("o.tif") == pytest.approx(expected, abs=3) and chunk + body in Path("o.png").read_bytes()


def test_a_tiffs_chromaticities_survive(files):
    p3 = [n for position in (680, 320, 265, 690, 150, 60) for n in (position, 1000)]
    tags = [(318, 5, 2, (3127, 10000, 3290, 10000)), (319, 5, 6, p3)]
    tifffile.imwrite("in.tif", np.full_like(PAINTING, (234, 51, 35)), extratags=tags)
    for output in ("o.tif", "o.png"):
        restore_painting("in.tif").save(output)
        assert render_srgb(output) == pytest.approx((255, 0, 0), abs=3)
    assert Image.open("o.tif").tag_v2[319][0] == 0.68


def test_associated_alpha_does_not_darken_the_fill(files):
    alpha = np.clip(abs(np.arange(67) - 33) * 16 - 64, 0, 255)[None].repeat(45, 0)
    tifffile.imwrite("in.tif", np.uint8(np.dstack([np.rint(alpha * 200 / 255)] * 3 + [alpha])), extrasamples=[1])
    result = restore_painting("in.tif", None)
    np.testing.assert_allclose(result.pixels[result.lost], [[200, 200, 200, 255]] * result.lost.sum(), atol=1)


@pytest.mark.parametrize(("tags", "expected"), [([], 16), ([(281, "H", 1, 4095)], 249)])
def test_a_dark_16_bit_scan_is_shown_as_it_declares(tags, expected, files):
    tifffile.imwrite("in.tif", np.full((45, 67), 4000, np.uint16), extratags=tags)
    restore_painting("in.tif").save("o.tif", report=True)
    first = re.search(r'base64,([^"]*)', Path("o.tif.html").read_text())[1]
    assert Image.open(io.BytesIO(base64.b64decode(first))).getpixel((0, 0)) == (expected,) * 3


def test_floats_are_saved_as_deep_as_the_format_allows(files):
    result = restore_painting(np.float32(DEEP / 65535))
    for output in ("o.tif", "o.png"):
        result.save(output)
    np.testing.assert_array_equal(tifffile.imread("o.tif"), result.pixels)
    np.testing.assert_array_equal(imagecodecs.imread("o.png")[~HOLE_MASK], DEEP[~HOLE_MASK])


@pytest.mark.parametrize("options", [{"method": "patch"}, {"config": "dipst_draft"}], ids=str)
def test_patches_and_drafts_keep_16_bits(options):
    ramp = (30_000 + 9 * np.arange(67, dtype=np.uint16))[None, :, None].repeat(45, 0).repeat(3, 2)
    np.testing.assert_allclose(restore_painting(ramp, **options).pixels, ramp.astype(int), atol=40)
    assert (
        len(np.unique(restore_painting(DEEP, make_hole_mask(45, 67, np.s_[9:35, 9:50]), **options).fills[0]))
        > 1000
    )


@pytest.mark.parametrize("top", [1, 1.7, 255, 60000])
def test_a_float_tiff_of_any_range_is_filled_and_kept(top, files, dipst):
    tifffile.imwrite("in.tif", stored := np.float32(PAINTING / 255 * top), photometric="rgb")
    assert dipst("restore in.tif mask.png -o o.tif --method tv")[0] == 0
    saved = tifffile.imread("o.tif")
    np.testing.assert_array_equal(saved[~HOLE_MASK], stored[~HOLE_MASK])
    np.testing.assert_allclose(saved * 255 / top, restore_painting(PAINTING).pixels, atol=5)
    assert "floating-point" in dipst("restore in.tif mask.png -o o.png")[2]


def write_pyramid_tiff(path):
    with tifffile.TiffWriter(path) as writer:
        for step in (1, 2, 4):
            writer.write(PAINTING[::step, ::step], tile=(16, 16), metadata=None)


def write_ycbcr_tiff(path):
    turned = np.array(Image.fromarray(np.rot90(PAINTING)).convert("YCbCr"))
    tifffile.imwrite(path, turned, photometric="ycbcr", subsampling=(1, 1), extratags=[(274, "H", 1, 6)])


FILES = {
    "8.jp2": (lambda path: Image.fromarray(PAINTING).save(path), PAINTING, 0),
    "16.jp2": (lambda path: path.write_bytes(imagecodecs.jpeg2k_encode(DEEP, level=0)), DEEP, 0),
    "12.jp2": (
        lambda path: path.write_bytes(imagecodecs.jpeg2k_encode(DEEP >> 4, level=0, bitspersample=12)),
        DEEP,
        16,
    ),
    "8.avif": (lambda path: Image.fromarray(PAINTING).save(path, quality=100, subsampling="4:4:4"), PAINTING, 3),
    "10.avif": (
        lambda path: path.write_bytes(imagecodecs.avif_encode(DEEP >> 6, level=100, bitspersample=10)),
        DEEP,
        200,
    ),
    "phone.heic": (lambda path: shutil.copy(ROOT / "tests" / "samples" / "turned.heic", path), PAINTING, 4),
    "scan.jfif": (lambda path: Image.fromarray(PAINTING).save(path, quality=100, subsampling=0), PAINTING, 5),
    "pyramid.ptif": (write_pyramid_tiff, PAINTING, 0),
    "ycbcr.tif": (write_ycbcr_tiff, PAINTING, 3),
}


@pytest.mark.parametrize("name", FILES)
def test_a_directory_of_other_formats_is_restored(name, files, dipst):
    write, expected, tolerance = FILES[name]
    Path("scans").mkdir()
    write(Path("scans", name))
    assert dipst("restore scans mask.png -o out --method tv")[0] == 0
    saved = tifffile.imread(Path("out", name).with_suffix(".tif"))
    assert saved.dtype == expected.dtype
    np.testing.assert_allclose(saved[~HOLE_MASK], expected[~HOLE_MASK].astype(int), atol=tolerance)


def test_a_raw_file_and_a_lack_of_memory_are_not_called_damage(files, dipst, monkeypatch):
    def raise_memory_error(*_, **__):
        raise MemoryError

    tifffile.imwrite("raw.tif", PAINTING, subfiletype=1, extratags=[(50706, "B", 4, (1, 4, 0, 0))])
    assert "camera's raw file" in dipst("restore raw.tif mask.png -o o.tif")[2]
    tifffile.imwrite("in.tif", PAINTING)
    monkeypatch.setattr(tifffile.TiffPage, "asarray", raise_memory_error)
    status, _, message = dipst("restore in.tif mask.png -o o.tif")
    assert status == 1 and "Memory ran out" in message
