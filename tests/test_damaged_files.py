"""A truncated file is refused, unless everything that is read from it is still there."""

import functools
import io

import imagecodecs
import numpy as np
import pytest
import tifffile
from conftest import ROOT, make_test_image
from PIL import Image, ImageCms
from psd_tools.constants import ColorMode, Compression
from psd_tools.psd import PSD
from psd_tools.psd.header import FileHeader
from psd_tools.psd.image_data import ImageData

from dipst_tf import InputError
from dipst_tf.imaging.files import read_image

PAINTING = make_test_image(45, 67)
SRGB = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()


def encode_psd(compression, version):
    header = FileHeader(version=version, channels=3, height=45, width=67, depth=8, color_mode=ColorMode.RGB)
    composite = ImageData(compression)
    composite.set_data([PAINTING[..., channel].tobytes() for channel in range(3)], header)
    PSD(header=header, image_data=composite).write(file := io.BytesIO())
    return file.getvalue()


def encode_with_pillow(image_format, **options):
    Image.fromarray(PAINTING).save(file := io.BytesIO(), image_format, **options)
    return file.getvalue()


def encode_tiled_tiff():
    tifffile.imwrite(file := io.BytesIO(), PAINTING, compression="zlib", tile=(16, 16))
    return file.getvalue()


def read_heic_sample():
    pytest.importorskip("pillow_heif")
    return (ROOT / "tests" / "samples" / "turned.heic").read_bytes()


ENCODERS = {
    **{
        f"{name} {compression.name}": functools.partial(encode_psd, compression, version)
        for compression in Compression
        for version, name in enumerate(("PSD", "PSB"), 1)
    },
    **{
        name: functools.partial(encode_with_pillow, name)
        for name in ("PNG", "JPEG", "GIF", "BMP", "WEBP", "JPEG2000", "AVIF")
    },
    "progressive JPEG": functools.partial(encode_with_pillow, "JPEG", progressive=True),
    "codestream": functools.partial(encode_with_pillow, "JPEG2000", no_jp2=True, tile_size=(32, 32)),
    "TIFF that ends with its profile": functools.partial(
        encode_with_pillow, "TIFF", compression="tiff_lzw", icc_profile=SRGB
    ),
    "tiled TIFF": encode_tiled_tiff,
    "16-bit PNG": functools.partial(imagecodecs.png_encode, PAINTING * np.uint16(257)),
    "HEIC that ends with its metadata": read_heic_sample,
}


@pytest.mark.parametrize("kind", ENCODERS)
def test_a_truncated_file_is_refused(kind, tmp_path):
    content = ENCODERS[kind]()
    (path := tmp_path / "scan").write_bytes(content)
    assert read_image(path, "painting").pixels.size
    for length in (*(int(fraction * len(content)) for fraction in (0.1, 0.5, 0.8, 0.97)), len(content) - 12):
        path.write_bytes(content[:length])
        with pytest.raises(InputError) as caught:
            read_image(path, "painting")
        assert (caught.value.code, caught.value.parameter, caught.value.value) == (
            "file_damaged",
            "painting",
            path,
        )


def test_a_truncated_psd_is_one_line_and_no_result(files, dipst):
    content = encode_psd(Compression.RLE, 1)
    (files / "cut.psd").write_bytes(content[: len(content) * 4 // 5])
    status, _, errors = dipst("restore cut.psd mask.png -o o.png --method tv")
    assert (status, errors.count("\n")) == (2, 1) and "truncated" in errors and not (files / "o.png").exists()


def test_a_truncated_file_that_pillow_has_opened_is_refused():
    with pytest.raises(InputError, match="truncated"):
        read_image(Image.open(io.BytesIO(encode_with_pillow("PNG")[:2000])), "painting")
