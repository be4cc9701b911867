"""What a record keeps of a fill's guide and sketch, so that every later report can show them."""

import base64
import io
from typing import TYPE_CHECKING, Self

import numpy as np
from PIL import Image, JpegImagePlugin, PngImagePlugin

from dipst_tf.imaging.regions import resize_labels
from dipst_tf.treatment.parts import Part, make_damaged_record_error

if TYPE_CHECKING:
    from dipst_tf.guidance.composition import Guidance

_MAX_IMAGE_SIZE = 1600  # pixels


class GuidanceSummary(Part, frozen=True):
    fit: float | None
    """The fraction of the intact paint that the registered guide matched."""
    on_guide: float
    on_sketch: float
    """The mean weight of each source in the fill."""
    guide_jpeg: str | None = None
    """The registered guide, reduced, in base64."""
    sources_png: str | None = None
    """Each pixel's main source, reduced, in base64: 0 not filled, 1 only the paint, 2 the sketch, 3 the guide."""

    @classmethod
    def from_guidance(cls, guidance: "Guidance", hole_mask: np.ndarray) -> Self:
        """Summarise `guidance`, whose weights belong to the True pixels of `hole_mask` (H, W)."""
        guide_weight, sketch_weight = guidance.guide_weight, guidance.sketch_weight
        sources = np.zeros(hole_mask.shape, np.uint8)
        sources[hole_mask] = 1 + np.argmax([1 - guide_weight - sketch_weight, sketch_weight, guide_weight], axis=0)
        scale = min(1, _MAX_IMAGE_SIZE / max(hole_mask.shape))
        height, width = (max(1, round(size * scale)) for size in hole_mask.shape)
        guide_jpeg = None
        if guidance.preview:
            background = Image.new("RGBA", guidance.preview.size, "white")
            guide = Image.alpha_composite(background, guidance.preview.convert("RGBA")).convert("RGB")
            guide_jpeg = _encode_image(guide, "JPEG")
        return cls(
            fit=guidance.inlier_ratio and round(guidance.inlier_ratio, 3),
            on_guide=round(float(guide_weight.mean()), 3) if len(guide_weight) else 0,
            on_sketch=round(float(sketch_weight.mean()), 3) if len(sketch_weight) else 0,
            guide_jpeg=guide_jpeg,
            sources_png=_encode_image(Image.fromarray(resize_labels(sources, (width, height))), "PNG"),
        )

    def decode_guide(self) -> Image.Image | None:
        return _decode_image(self.guide_jpeg, JpegImagePlugin.JpegImageFile)

    def decode_sources(self) -> Image.Image | None:
        return _decode_image(self.sources_png, PngImagePlugin.PngImageFile)


def _encode_image(image: Image.Image, image_format: str) -> str:
    file = io.BytesIO()
    image.save(file, image_format, quality=85, compress_level=3)
    return base64.b64encode(file.getvalue()).decode()


def _decode_image(text: str | None, opener: type) -> Image.Image | None:
    if not text:
        return None
    try:
        image = opener(io.BytesIO(base64.b64decode(text)))
        if max(image.size) > _MAX_IMAGE_SIZE:
            raise ValueError(f"its size is {image.size}")
        return image.copy()
    except (OSError, ValueError, SyntaxError) as error:
        raise make_damaged_record_error("evidence") from error
