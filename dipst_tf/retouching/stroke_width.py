"""The width of the strokes and dots of retouching."""

from dipst_tf.core.errors import make_value_error
from dipst_tf.imaging.resolution import MM_PER_INCH, Length, Resolution

_DEFAULT_WIDTH_MM = 0.35
_STROKES_PER_SIDE = 1400  # if the resolution is not known
_DEFAULT_RANGE = 1.6, 24  # pixels
_GIVEN_RANGE = 1, 64  # pixels


def compute_stroke_width(
    given_width: str | float | None, resolution: Resolution | None, shape: tuple[int, ...]
) -> float:
    """Return the width in pixels, for the option `stroke_width` and an image of `shape` (H, W, ...)."""
    if given_width is None:
        width = _DEFAULT_WIDTH_MM * resolution.x / MM_PER_INCH if resolution else max(shape) / _STROKES_PER_SIDE
        return min(max(width, _DEFAULT_RANGE[0]), _DEFAULT_RANGE[1])
    width = Length.parse("stroke_width", given_width).to_pixels(resolution)
    if not _GIVEN_RANGE[0] <= width <= _GIVEN_RANGE[1]:
        raise make_value_error(
            "stroke_width",
            given_width,
            f"that is {width:.3g} pixels, and it takes {_GIVEN_RANGE[0]} to {_GIVEN_RANGE[1]}",
        )
    return width
