"""The fill alone, and the layered file as another program reads it."""

import shutil
import subprocess

import numpy as np
import pytest
import tifffile
from conftest import make_hole_mask, make_test_image
from PIL import Image, ImageCms

import dipst_tf

FIRST = make_hole_mask(45, 67)
SECOND = make_hole_mask(45, 67, np.s_[20:30, 30:50])
PROFILE = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()


@pytest.fixture(params=["rgb 8", "rgb 16", "gray 8", "gray 16", "cmyk 8", "cmyk 16"])
def layered(request, files):
    """The colour space, and the pixels of a scan and of its result after two passes."""
    space, bits = request.param.split()
    scan = np.atleast_3d(Image.fromarray(make_test_image(45, 67)).convert({"gray": "L"}.get(space, space.upper())))
    if bits == "16":
        scan = scan * np.uint16(256) + np.random.default_rng(0).integers(256, size=scan.shape, dtype=np.uint16)
    kind = {"rgb": "rgb", "gray": "minisblack", "cmyk": "separated"}[space]
    profile = PROFILE if space == "rgb" else None
    tifffile.imwrite("scan.tif", scan.squeeze(), photometric=kind, resolution=(600, 600), iccprofile=profile)
    dipst_tf.restore("scan.tif", FIRST, method="tv").save("one.tif")
    dipst_tf.restore("scan.tif", SECOND, method="tv", after="one.tif.json").save("two.tif", layers=True)
    return space, scan, np.atleast_3d(tifffile.imread("two.tif"))


def test_the_fill_laid_over_the_scan_is_the_result(layered):
    space, scan, result = layered
    with tifffile.TiffFile("two.fill.tif") as file:
        fill, page = file.asarray(), file.pages[0]
        assert page.resolution == (600, 600) and page.iccprofile == (PROFILE if space == "rgb" else None)
    np.testing.assert_array_equal(fill[..., -1], (FIRST | SECOND) * np.iinfo(scan.dtype).max)
    np.testing.assert_array_equal(np.where(fill[..., -1:], fill[..., :-1], scan), result, strict=True)
    np.testing.assert_array_equal(np.array(Image.open("two.mask.png").convert("L")) > 0, FIRST | SECOND)


@pytest.mark.skipif(not shutil.which("mogrify"), reason="ImageMagick is not installed")
def test_imagemagick_finds_the_scan_under_a_layer_for_each_fill(layered):
    space, scan, result = layered

    def run_imagemagick(*arguments):
        return subprocess.run(["convert", *arguments], capture_output=True, check=True).stdout

    def read_layers(layers, *steps):
        raw = run_imagemagick(f"two.layers.psd[{layers}]", *steps, "-depth", str(8 * scan.itemsize), f"{space}:-")
        return np.frombuffer(raw, scan.dtype).reshape(scan.shape)

    names = run_imagemagick("two.layers.psd[1-9]", "-format", "%l|", "info:").decode()
    assert names == "Original|Fill 1: tv|Fill 2: tv|"
    assert float(run_imagemagick("two.layers.psd[0]", "-format", "%x", "info:").split()[0]) == pytest.approx(600)
    np.testing.assert_array_equal(read_layers("0"), result)
    np.testing.assert_array_equal(read_layers("1"), scan)
    np.testing.assert_array_equal(read_layers("1-3", "-flatten"), result)
    if space == "rgb":
        assert run_imagemagick("two.layers.psd[0]", "icc:-") == PROFILE
