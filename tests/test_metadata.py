"""What a file says about itself survives, unless the fill makes it untrue."""

import struct
import xml.etree.ElementTree as ET

import pytest
import tifffile
from conftest import make_hole_mask, make_test_image
from PIL import ExifTags, Image, PngImagePlugin

import dipst_tf
from dipst_tf.imaging.files import read_image

Tag, IFD = ExifTags.Base, ExifTags.IFD
PAINTING = make_test_image(45, 67)
HOLE_MASK = make_hole_mask(45, 67)
IPTC = b"\x1c\x02\x05\x00\x08Inv. 123" + b"\x1c\x02\x74\x00\x02CC"
CAMERA = {
    Tag.CameraOwnerName: (2, 7, "Musée\0".encode()),
    Tag.FileSource: (7, 1, b"\3"),
    Tag.ComponentsConfiguration: (7, 4, b"\1\2\3\0"),
    Tag.ExposureBiasValue: (10, 1, struct.pack(">ii", 1, 3)),
    Tag.ExifImageWidth: (3, 1, struct.pack(">H", 45)),
    Tag.ExifImageHeight: (3, 1, struct.pack(">H", 67)),
}


def restore_and_open(source, output, **options):
    dipst_tf.restore(source, HOLE_MASK, **{"method": "tv"} | options).save(output)
    return Image.open(output)


def make_unusual_exif():
    """Big-endian and turned, with a rating of -1 and a time of day as text."""

    def encode_directory(start, entries):
        rows, values, values_start = b"", b"", start + 6 + 12 * len(entries)
        for code, (kind, count, data) in sorted(entries.items()):
            field = data if len(data) <= 4 else struct.pack(">I", values_start + len(values))
            rows, values = rows + struct.pack(">HHI4s", code, kind, count, field), values + data * (len(data) > 4)
        return (struct.pack(">H", len(entries)) + rows + bytes(4) + values).ljust(200, b"\0")

    main = {Tag.Orientation: (3, 1, b"\0\6"), Tag.Rating: (8, 1, b"\xff\xff")}
    main |= {IFD.Exif: (4, 1, struct.pack(">I", 208)), IFD.GPSInfo: (4, 1, struct.pack(">I", 408))}
    gps = {ExifTags.GPS.GPSTimeStamp: (2, 9, b"12:30:00\0")}
    return (
        b"Exif\0\0MM\0*\0\0\0\x08"
        + encode_directory(8, main)
        + encode_directory(208, CAMERA)
        + encode_directory(408, gps)
    )


@pytest.mark.parametrize("output", ["o.tif", "big.tif", "o.png", "o.webp"])
def test_every_tag_keeps_its_type_and_bytes(output, files, monkeypatch):
    Image.fromarray(PAINTING.swapaxes(0, 1)).save("in.jpg", exif=make_unusual_exif())
    if output == "big.tif":
        monkeypatch.setattr("dipst_tf.imaging.formats.tiff._MAX_CLASSIC_TIFF_BYTES", 0)
    restore_and_open("in.jpg", output)
    block = restore_and_open(output, "again.png").info["exif"].removeprefix(b"Exif\0\0")
    (exif := Image.Exif()).load(block)
    camera = exif.get_ifd(IFD.Exif)
    assert camera[Tag.CameraOwnerName].encode("latin-1").decode() == "Musée"
    assert (camera[Tag.ExifImageWidth], camera[Tag.ExifImageHeight], camera[Tag.ExposureBiasValue]) == (
        67,
        45,
        1 / 3,
    )
    assert (exif[Tag.Rating], exif.get_ifd(IFD.GPSInfo)[ExifTags.GPS.GPSTimeStamp]) == (-1, "12:30:00")
    assert all(struct.pack("<HHI", code, kind, count) in block for code, (kind, count, _) in CAMERA.items())


@pytest.mark.parametrize(
    "claim",
    [
        '<rdf:Description xmlns:e="{ns}" e:DigitalSourceType="{term}"/>',
        '<rdf:Description xmlns:e="{ns}"><e:DigitalSourceType>{term}</e:DigitalSourceType></rdf:Description>',
        '<rdf:Description xmlns:e="{ns}"><e:DigitalSourceType rdf:resource="{term}"/></rdf:Description>',
    ],
    ids=len,
)
@pytest.mark.parametrize(
    ("method", "term"), [("tv", "algorithmicallyEnhanced"), ("gan", "compositeWithTrainedAlgorithmicMedia")]
)
def test_the_source_type_is_that_of_the_method(claim, method, term, files):
    namespace, terms = (
        "http://iptc.org/std/Iptc4xmpExt/2008-02-29/",
        "http://cv.iptc.org/newscodes/digitalsourcetype/",
    )
    claim = claim.format(ns=namespace, term=terms + "digitalCapture")
    xmp = f'<rdf:RDF xmlns:rdf="http://www.w3.org/1999/02/22-rdf-syntax-ns#">{claim}</rdf:RDF>'
    Image.fromarray(PAINTING).save("in.jpg", xmp=xmp.encode())
    saved = restore_and_open("in.jpg", "o.tif", method=method).info["xmp"]
    stated = [node.get(f"{{{namespace}}}DigitalSourceType") for node in ET.fromstring(saved).iter()]
    assert list(filter(None, stated)) == [terms + term] and b"digitalCapture" not in saved


def test_photoshops_thumbnail_goes_and_its_other_resources_stay(files):
    thumbnail, path = b"8BIM\x04\x0c\0\0\0\0\0\3jpg\0", b"8BIM\x07\xd0\4Path\0\0\0\0\2xy"
    tifffile.imwrite("in.tif", PAINTING, extratags=[(34377, "B", 0, thumbnail + path)])
    assert restore_and_open("in.tif", "o.tif").tag_v2[34377] == path


@pytest.mark.parametrize("between", ["o.png", "o.webp", "o.tif"])
def test_iptc_passes_through_every_format(between, files):
    tifffile.imwrite("in.tif", PAINTING, extratags=[(33723, 7, 0, IPTC)])
    first = restore_and_open("in.tif", between)
    assert between != "o.png" or IPTC.hex() in first.text["Raw profile type iptc"].replace("\n", "")
    assert restore_and_open(between, "again.tif").tag_v2[33723] == IPTC


@pytest.mark.parametrize(("unit", "dpi"), [("cm", 254), ("mm", 2540), ("micron", 2_540_000)])
def test_an_imagej_resolution_is_kept(unit, dpi, files):
    tifffile.imwrite("in.tif", PAINTING, imagej=True, resolution=(100, 100), metadata={"unit": unit})
    assert restore_and_open("in.tif", "o.tif").info["dpi"] == pytest.approx((dpi, dpi))


def test_a_png_may_hold_a_large_profile_and_a_large_text(files):
    (text := PngImagePlugin.PngInfo()).add_text("Comment", "long " * 10**6, zip=True)
    Image.fromarray(PAINTING).save("in.png", icc_profile=bytes(2**21), pnginfo=text)
    dipst_tf.restore("in.png", HOLE_MASK, method="tv").save("o.png")
    assert restore_and_open("o.png", "o.tif").info["icc_profile"] == bytes(2**21)


GEOTIFF_TAGS = {
    33550: ("d", (0.5, 0.5, 0.0)),
    33922: ("d", (0.0, 0.0, 0.0, 440720.25, 3751320.0, 0.0)),
    34735: ("H", (1, 1, 0, 1, 3072, 0, 1, 32611)),
    34736: ("d", (6378137.0, 298.257223563)),
    34737: ("s", "WGS 84|"),
    42113: ("s", "0"),
}


@pytest.mark.parametrize(("byte_order", "orientation"), [("<", 1), (">", 1), ("<", 3)])
def test_a_georeference_is_kept_unless_the_pixels_are_turned(byte_order, orientation, files):
    tags = [(code, dtype, len(value), value) for code, (dtype, value) in GEOTIFF_TAGS.items()]
    tifffile.imwrite(
        "in.tif", make_test_image(45, 67), byteorder=byte_order, extratags=[*tags, (274, "H", 1, orientation)]
    )
    dipst_tf.restore("in.tif", "mask.png", method="tv").save("out.tif")
    with tifffile.TiffFile("out.tif") as tiff:
        saved = {tag.code: tag.value for tag in tiff.pages[0].tags if tag.code in GEOTIFF_TAGS}
    assert saved == (
        {code: value for code, (_, value) in GEOTIFF_TAGS.items()} if orientation == 1 else {42113: "0"}
    )


@pytest.mark.parametrize(("box_types", "expected"), [([b"resd"], (300, 600)), ([b"resd", b"resc"], (150, 150))])
def test_a_jp2_has_its_capture_or_else_its_display_resolution(box_types, expected, tmp_path):
    def make_box(box_type, body):
        return (len(body) + 8).to_bytes(4) + box_type + body

    fields = {b"resd": (600, 254, 30000, 254, 4, 2), b"resc": (150, 254, 150, 254, 4, 4)}  # vertical first
    resolution = make_box(
        b"res ", b"".join(make_box(key, struct.pack(">4H2b", *fields[key])) for key in box_types)
    )
    Image.fromarray(make_test_image(45, 67)).save(path := tmp_path / "scan.jp2")
    content = path.read_bytes()
    start = content.index(b"jp2h") - 4
    end = start + int.from_bytes(content[start : start + 4])
    path.write_bytes(content[:start] + make_box(b"jp2h", content[start + 8 : end] + resolution) + content[end:])
    assert read_image(path, "painting").metadata.dpi == pytest.approx(expected)
