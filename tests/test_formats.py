"""Archival files come back as they were, but for the fill."""

import io
import struct
import sys
import xml.etree.ElementTree as ET
import zlib

import imagecodecs
import numpy as np
import pytest
import tifffile
from conftest import ROOT, make_hole_mask, make_test_image
from PIL import ExifTags, Image, ImageCms, ImageOps, PngImagePlugin
from psd_tools import PSDImage

import dipst_tf
from dipst_tf import InputError
from dipst_tf.imaging.colour import render_for_display
from dipst_tf.imaging.files import read_image

PAINTING = make_test_image(45, 67)
HOLE_MASK = make_hole_mask(45, 67)
DEEP = PAINTING * np.uint16(256) + np.random.default_rng(0).integers(256, size=PAINTING.shape, dtype=np.uint16)
SRGB = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
PROPHOTO = {
    "whitepoint": (0.3457, 0.3585, 1),
    "primaries": (0.7347, 0.2653, 1, 0.1596, 0.8404, 1, 0.0366, 0.0001, 1),
}
XMP = (
    '<x:xmpmeta xmlns:x="adobe:ns:meta/"><rdf:RDF xmlns:rdf="http://www.w3.org/1999/02/22-rdf-syntax-ns#">'
    '<rdf:Description xmlns:dc="http://purl.org/dc/elements/1.1/" dc:identifier="Inv. №7"/></rdf:RDF></x:xmpmeta>'
).encode()
Tag = ExifTags.Base


def restore_painting(painting, method="tv", **options):
    return dipst_tf.restore(painting, HOLE_MASK, method=method, **options)


TIFFS = {
    "16-bit LZW": (DEEP, {"compression": "lzw", "predictor": True}),
    "tiled Deflate BigTIFF": (DEEP, {"compression": "zlib", "tile": (16, 32), "bigtiff": True}),
    "planar big-endian": (DEEP, {"planarconfig": "separate", "byteorder": ">", "photometric": "rgb"}),
    "infrared": (DEEP[..., 0], {}),
    "grey with alpha": (PAINTING[..., :2] | 1, {"photometric": "minisblack", "extrasamples": [2]}),
    "a spot channel": (DEEP[..., [0, 1, 2, 0]], {"photometric": "rgb", "extrasamples": [0]}),
    "CMYK with alpha": (DEEP[..., [0, 1, 2, 0, 1]] | 1, {"photometric": "separated", "extrasamples": [2]}),
}


@pytest.mark.parametrize("kind", TIFFS)
def test_a_tiff_keeps_its_depth_channels_and_intact_pixels(kind, tmp_path):
    pixels, options = TIFFS[kind]
    stored = np.moveaxis(pixels, 2, 0) if "planarconfig" in options else pixels
    tifffile.imwrite(tmp_path / "фреска.TIF", stored, **options)
    restore_painting(tmp_path / "фреска.TIF").save(tmp_path / "壁画.tiff")
    with tifffile.TiffFile(tmp_path / "фреска.TIF") as source, tifffile.TiffFile(tmp_path / "壁画.tiff") as result:
        before, after, saved = source.pages[0], result.pages[0], result.asarray()
    assert (saved.dtype, after.photometric, after.extrasamples) == (
        pixels.dtype,
        before.photometric,
        before.extrasamples,
    )
    np.testing.assert_array_equal(saved[~HOLE_MASK], pixels[~HOLE_MASK])
    assert (saved[HOLE_MASK] != pixels[HOLE_MASK]).any()
    if kind == "a spot channel":
        np.testing.assert_array_equal(saved[..., 3], pixels[..., 3])


@pytest.mark.parametrize("depth", [PAINTING, DEEP], ids=["8-bit", "16-bit"])
@pytest.mark.parametrize("channels", [[0], [0, 1], [0, 1, 2], [0, 1, 2, 0]], ids=len)
def test_a_png_keeps_its_depth_channels_and_intact_pixels(depth, channels, tmp_path):
    pixels = np.ascontiguousarray(depth[..., channels].squeeze())
    (tmp_path / "in.png").write_bytes(imagecodecs.png_encode(pixels))
    restore_painting(tmp_path / "in.png").save(tmp_path / "out.png")
    saved = imagecodecs.png_decode((tmp_path / "out.png").read_bytes())
    assert saved.dtype == pixels.dtype
    np.testing.assert_array_equal(saved[~HOLE_MASK], pixels[~HOLE_MASK])


@pytest.mark.parametrize(
    ("name", "mode", "options"),
    [
        ("a.jpg", "CMYK", {}),
        ("a.webp", "RGB", {}),
        ("a.png", "P", {}),
        ("a.tif", "P", {}),
        ("a.tif", "1", {"compression": "group4"}),
        ("a.tif", "YCbCr", {"compression": "jpeg"}),
    ],
)
def test_other_files_read_as_pillow_shows_them(name, mode, options, tmp_path):
    Image.fromarray(PAINTING).convert(mode).save(tmp_path / name, **options)
    expected = np.array(Image.open(tmp_path / name).convert({"CMYK": "CMYK", "1": "L"}.get(mode, "RGB")))
    np.testing.assert_allclose(
        restore_painting(tmp_path / name).pixels[~HOLE_MASK],
        expected[~HOLE_MASK].astype(int),
        atol=mode == "YCbCr",
    )


@pytest.mark.parametrize("source", [".jpg", ".png", ".tif"])
@pytest.mark.parametrize("output", [".tif", ".png", ".webp"])
def test_descriptions_survive_and_the_file_says_what_it_is(source, output, tmp_path):
    exif = Image.Exif()
    exif.update(
        {
            Tag.Artist: "Cézanne".encode(),
            Tag.ImageDescription: "Recto",
            ExifTags.IFD.Exif: {Tag.ISOSpeedRatings: 50},
        }
    )
    text = PngImagePlugin.PngInfo()
    text.add_itxt("XML:com.adobe.xmp", XMP)
    if source == ".tif":
        exif[Tag.XMLPacket] = XMP
    options = {"exif": exif.tobytes(), "icc_profile": SRGB, "dpi": (600, 600), "xmp": XMP, "pnginfo": text}
    Image.fromarray(PAINTING).save(tmp_path / f"in{source}", **options)
    if source == ".tif":  # Pillow writes only ASCII there
        (tmp_path / "in.tif").write_bytes((tmp_path / "in.tif").read_bytes().replace(b"C??z", "Céz".encode()))
    (result := restore_painting(tmp_path / f"in{source}")).save(tmp_path / f"out{output}")

    saved = Image.open(tmp_path / f"out{output}")
    tags = saved.getexif()
    assert (tags[Tag.Artist].encode("latin-1").decode(), tags[Tag.ImageDescription]) == ("Cézanne", "Recto")
    assert tags.get_ifd(ExifTags.IFD.Exif)[Tag.ISOSpeedRatings] == 50
    assert (saved.info["icc_profile"], round(tags[Tag.XResolution])) == (SRGB, 600)
    statements = " ".join(" ".join(node.attrib.values()) for node in ET.fromstring(saved.info["xmp"]).iter())
    assert "Inv. №7" in statements and "Digital reconstruction" in statements
    np.testing.assert_array_equal(saved, result.pixels)


@pytest.mark.parametrize("orientation", range(2, 9))
def test_a_turned_scan_is_restored_as_displayed(orientation, tmp_path):
    stored = Image.fromarray(PAINTING if orientation < 5 else PAINTING.swapaxes(0, 1))
    stored.getexif()[Tag.Orientation] = orientation
    stored.save(tmp_path / "in.png", exif=stored.getexif())
    tifffile.imwrite(tmp_path / "in.tif", np.array(stored), extratags=[(Tag.Orientation, "H", 1, orientation)])
    shown = np.array(ImageOps.exif_transpose(stored))
    for name in ("in.png", "in.tif"):
        restore_painting(tmp_path / name).save(tmp_path / "out.png", force=True)
        np.testing.assert_array_equal(
            ImageOps.exif_transpose(Image.open(tmp_path / "out.png")), restore_painting(shown).pixels
        )


@pytest.mark.parametrize("method", ["tv", "gan", "dipst"])
def test_16_bits_are_not_stepped_and_12_bits_fill_alike(method):
    options = {"overrides": {"steps": 2}} if method == "dipst" else {}
    hot = np.where(HOLE_MASK[..., None], np.uint16(65535), np.rint(PAINTING * (4095 / 255)).astype(np.uint16))
    full, twelve = (
        restore_painting(p, method, **options).pixels[HOLE_MASK] for p in (PAINTING * np.uint16(257), hot)
    )
    assert (full % 257 > 0).mean() > 0.5
    assert abs(twelve / 4095 - full / 65535).mean() < 0.004


@pytest.mark.parametrize("gamma", [1.0, 1.8])
def test_a_wide_or_linear_profile_gets_no_cast_even_from_an_srgb_style(gamma, tmp_path):
    profile = imagecodecs.cms_profile("rgb", gamma=gamma, **PROPHOTO)
    stored = imagecodecs.cms_transform(PAINTING * np.uint16(257), SRGB, profile, colorspace="rgb")
    tifffile.imwrite(tmp_path / "in.tif", stored, iccprofile=profile)
    options = {"method": "dipst", "style": make_test_image(64, 64, top=140), "overrides": {"steps": 4}}
    restore_painting(tmp_path / "in.tif", **options).save(tmp_path / "out.tif")
    shown = np.array(render_for_display(read_image(tmp_path / "out.tif", "result")))
    np.testing.assert_allclose(
        shown[HOLE_MASK].mean(axis=0), restore_painting(PAINTING, **options).pixels[HOLE_MASK].mean(axis=0), atol=4
    )

    beyond_srgb = np.full_like(stored, (300, 60000, 9000))
    tifffile.imwrite(tmp_path / "green.tif", beyond_srgb, iccprofile=profile)
    np.testing.assert_allclose(restore_painting(tmp_path / "green.tif").pixels, beyond_srgb.astype(int), atol=1)


def test_infrared_saved_as_rgb_stays_grey():
    infrared = np.where(HOLE_MASK[..., None], PAINTING, PAINTING[..., :1])  # its losses are marked in colour
    assert not np.ptp(restore_painting(infrared, "gan").pixels, axis=2).any()


def test_cmyk_is_filled_with_the_paintings_own_inks():
    inks = np.full((45, 67, 4), (90, 40, 130, 120), np.uint8)
    inks[:, 55:] = (160, 140, 190, 0)
    damaged = Image.frombytes("CMYK", (67, 45), (inks * ~HOLE_MASK[..., None]).tobytes())
    np.testing.assert_allclose(restore_painting(damaged).image, inks.astype(int), atol=1)


@pytest.mark.parametrize(
    ("kind", "output", "message"),
    [
        ("16-bit LZW", "o.jpg", "16-bit depth and the exact value"),
        ("16-bit LZW", "o.webp", "16-bit depth"),
        ("CMYK with alpha", "o.png", "CMYK"),
        ("a spot channel", "o.png", "extra channels"),
    ],
)
def test_a_format_that_cannot_hold_the_source_says_what_it_would_lose(kind, output, message, files, dipst):
    tifffile.imwrite("in.tif", TIFFS[kind][0], **TIFFS[kind][1])
    status, _, errors = dipst(f"restore in.tif mask.png -o {output}")
    assert (status, errors.count("\n")) == (2, 1) and message in errors


def test_a_preview_is_no_page_but_a_second_page_is(tmp_path):
    for name, subfiletype in (("preview.tif", 1), ("pages.tif", 0)):
        with tifffile.TiffWriter(tmp_path / name) as writer:
            writer.write(PAINTING)
            writer.write(PAINTING[:30, :20], subfiletype=subfiletype)
    assert restore_painting(tmp_path / "preview.tif").pixels.shape == PAINTING.shape
    with pytest.raises(InputError, match="several pages"):
        restore_painting(tmp_path / "pages.tif")


@pytest.mark.parametrize("kind", ["TIFF", "PNG", "JPEG", "WEBP"])
@pytest.mark.parametrize("share", [0.002, 0.5, 0.9])
def test_a_cut_file_is_one_line(kind, share, files, dipst):
    Image.fromarray(PAINTING).save(whole := io.BytesIO(), kind)
    (files / "cut").write_bytes(whole.getvalue()[: int(share * whole.tell())])
    status, _, errors = dipst("restore cut mask.png -o o.png --method tv")
    assert (status, errors.count("\n")) == (2, 1) and "painting cut" in errors


def test_an_image_past_the_limit_is_refused_from_its_header(tmp_path):
    header = b"IHDR" + struct.pack(">IIBBBBB", 30000, 30000, 8, 2, 0, 0, 0)
    chunks = struct.pack(">I", 13) + header + struct.pack(">II", zlib.crc32(header), 9) + b"IDAT"
    (tmp_path / "huge.png").write_bytes(b"\x89PNG\r\n\x1a\n" + chunks)
    tifffile.imwrite(tmp_path / "huge.tif", shape=(30000, 30000), dtype=np.uint8)
    for name in ("huge.png", "huge.tif"):
        with pytest.raises(InputError, match="600 megapixels"):
            restore_painting(tmp_path / name)


@pytest.mark.parametrize(
    "pixels", [PAINTING, DEEP, DEEP[..., 0], np.insert(PAINTING, 3, 200, axis=2)], ids=["8", "16", "grey", "alpha"]
)
@pytest.mark.parametrize("suffix", ["psd", "psb"])
def test_our_own_layered_file_is_read_as_its_result(pixels, suffix, tmp_path, monkeypatch):
    monkeypatch.setattr("dipst_tf.exports.writer._MAX_PSD_SIDE_PIXELS", 100 if suffix == "psd" else 10)
    result = dipst_tf.restore(pixels, HOLE_MASK, method="tv")
    result.save(tmp_path / "a.tif", layers=True)
    image = read_image(tmp_path / f"a.layers.{suffix}", "painting")
    np.testing.assert_allclose(image.array, result.pixels, atol=1 if image.extras else 0)


def test_another_programs_psd_serves_as_scan_and_as_mask(tmp_path):
    PSDImage.frompil(Image.fromarray(PAINTING)).save(tmp_path / "scan.psd")
    PSDImage.frompil(Image.fromarray(np.uint8(HOLE_MASK * 255))).save(tmp_path / "mask.psd")
    result = dipst_tf.restore(tmp_path / "scan.psd", tmp_path / "mask.psd", method="tv")
    np.testing.assert_array_equal(result.pixels, dipst_tf.restore(PAINTING, HOLE_MASK, method="tv").pixels)


@pytest.mark.parametrize("dtype", [np.uint8, np.uint16])
def test_a_cielab_tiff_keeps_its_colours(dtype, tmp_path):
    to_lab = ImageCms.buildTransform(ImageCms.createProfile("sRGB"), ImageCms.createProfile("LAB"), "RGB", "LAB")
    to_lab.apply(Image.fromarray(PAINTING)).save(tmp_path / "lab.tif")
    if dtype == np.uint16:
        deep = tifffile.imread(tmp_path / "lab.tif") * np.uint16([257, 256, 256])
        tifffile.imwrite(tmp_path / "lab.tif", deep, photometric="cielab")
    dipst_tf.restore(tmp_path / "lab.tif", HOLE_MASK, method="tv").save(tmp_path / "out.tif")
    shown = np.array(render_for_display(read_image(tmp_path / "out.tif", "result")), int)
    assert abs(shown - PAINTING)[~HOLE_MASK].mean() < 1.2


def test_heic_without_its_optional_decoder_names_it(monkeypatch):
    monkeypatch.setitem(sys.modules, "pillow_heif", None)
    with pytest.raises(InputError, match="pip install pillow-heif"):
        read_image(ROOT / "tests" / "samples" / "turned.heic", "painting")


def test_a_list_is_not_an_image():
    with pytest.raises(InputError, match="painting has type list"):
        dipst_tf.restore(PAINTING.tolist(), HOLE_MASK)


@pytest.mark.parametrize(
    ("photometric", "white"),
    [
        ("icclab", np.uint16([0xFF00, 0x8000, 0x8000])),
        ("icclab", np.uint8([255, 128, 128])),
        ("cielab", np.uint16([0xFFFF, 0, 0])),
    ],
)
def test_the_white_of_each_lab_encoding_is_white(photometric, white, tmp_path):
    tifffile.imwrite(tmp_path / "lab.tif", np.tile(white, (8, 8, 1)), photometric=photometric)
    assert read_image(tmp_path / "lab.tif", "painting").pixels.min() > 65500
