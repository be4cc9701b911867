"""Scores, style distances and comparisons of methods. TensorFlow loads only once the inputs are read."""

from collections.abc import Sequence

import numpy as np
from PIL import Image, ImageOps

from dipst_tf.core.errors import InputError
from dipst_tf.core.progress import ProgressCallback, ignore_progress
from dipst_tf.imaging.colour import Encoding, detect_encoding, render_for_display, to_rgb
from dipst_tf.imaging.files import ImageSource, read_image
from dipst_tf.imaging.image_data import ImageData, check_range
from dipst_tf.imaging.pixels import to_uint8
from dipst_tf.masks.parsing import read_mask

_PAPER_SIZE = 512  # pixels


def read_painting(source: ImageSource, role: str, size: int | None) -> ImageData:
    """Read an image as grey or RGB. With `size`, crop its central square and resize it to that many pixels."""
    image_data = read_image(source, role)
    check_range(image_data)
    if image_data.colour_count == 4:
        image_data = ImageData(np.array(render_for_display(image_data)), image_data.name)
    if not size:
        return image_data
    # The central square with Lanczos, as the paper prepares its paintings.
    image = Image.fromarray(to_uint8(_to_rgb(image_data, _get_white_level(image_data))))
    return ImageData(np.array(ImageOps.fit(image, (size, size), Image.Resampling.LANCZOS)), image_data.name)


def score(
    result: ImageSource,
    truth: ImageSource,
    mask: ImageSource,
    *,
    holes: str | None = None,
    size: int | None = None,
) -> dict[str, float]:
    """psnr, ssim, lpips, detail, l1 and l2 inside the loss. `size` first squares the result and the truth."""
    restored = read_painting(result, "result", size)
    original = read_painting(truth, "truth", size)
    restored.require_size_of(original, "For square images, --size resizes both.")
    hole_mask = read_mask(mask, original, holes)
    from dipst_tf.evaluation.metrics import compute_scores

    white_level = _get_white_level(original)
    has_same_dtype = restored.pixels.dtype == original.pixels.dtype
    return compute_scores(
        _to_rgb(restored, white_level if has_same_dtype else _get_white_level(restored)),
        _to_rgb(original, white_level),
        hole_mask,
    )


def _get_white_level(image: ImageData) -> float:
    """Return the white level of the data, which for a 12-bit scan is below its dtype's maximum."""
    return detect_encoding(image).white_level


def _to_rgb(image: ImageData, white_level: float) -> np.ndarray:
    return Encoding(image.colour_count, white_level, premultiplied_by=image.premultiplied_by).to_rgb(image.pixels)


def style_distances(
    paintings: Sequence[ImageSource], *, progress: ProgressCallback = ignore_progress
) -> np.ndarray:
    """Return the matrix (N, N) of the paper's style loss between paintings, on 512 x 512 central crops."""
    if len(paintings) < 2:
        raise InputError(
            f"A style distance needs at least 2 paintings, got {len(paintings)}.",
            code="too_few_paintings",
            parameter="paintings",
            value=len(paintings),
        )
    images = [read_painting(source, "painting", _PAPER_SIZE) for source in paintings]
    from dipst_tf.methods.style import compute_style_grams
    from dipst_tf.networks.vgg import compute_style_distance, load_vgg_features

    grams = []
    for image in images:
        grams.append(compute_style_grams(load_vgg_features("float32"), to_rgb(image.pixels)))
        progress(len(grams) / len(images))
    return np.array([[compute_style_distance(first, second) for second in grams] for first in grams])
