"""The scan that a treatment is of."""

import numpy as np

from dipst_tf.imaging.image_data import ImageData
from dipst_tf.imaging.pixels import get_full_scale
from dipst_tf.treatment.options import Options, declare_option
from dipst_tf.treatment.parts import FileDigest, Part

_MIN_PREMULTIPLIED_ALPHA = 1 / 16  # colours that were multiplied by less alpha have too few levels left


class ScanOptions(Options, frozen=True):
    dpi: float | None = declare_option(
        "The scan's pixels to an inch of the painting. 0 goes back to the file's own figure.", "N", ge=0, le=1e7
    )


class Scan(Part, frozen=True):
    file: FileDigest
    dpi: float | None = None
    """As given. Without it the file's own figure counts."""
    was_restored: bool = False
    """The file already held fills, and their record was not found."""
    alpha_is_selection: bool = False
    """Its alpha channel was named as a mask, so it is not transparency."""

    def edit(self, options: ScanOptions) -> "Scan":
        return self if options.dpi is None else self.replace(dpi=options.dpi or None)

    def get_alpha(self, image: ImageData) -> np.ndarray | None:
        return None if self.alpha_is_selection else image.alpha

    def find_transparent_pixels(self, image: ImageData) -> np.ndarray | None:
        """Return a boolean (H, W) mask of the pixels whose colour is meaningless under their alpha, or None."""
        if (alpha := self.get_alpha(image)) is None or not alpha.any():
            return None
        return alpha <= (0 if image.premultiplied_by is None else _MIN_PREMULTIPLIED_ALPHA * get_full_scale(alpha))
