"""Gram targets for a whole image: a style image, or the intact paint of a damaged one."""

import numpy as np
from skimage.transform import resize

from dipst_tf.core.backend import Tensor, ops
from dipst_tf.imaging.masked_image import MaskedImage
from dipst_tf.imaging.regions import compute_block_means
from dipst_tf.methods.determinism import enable_determinism
from dipst_tf.methods.patchmatch import match_patches
from dipst_tf.networks.vgg import VggFeatures, compute_gram

_PAPER_AREA = 512 * 512  # pixels
_MIN_SIZE = 64  # pixels; on less, VGG16 mostly sees its own zero padding
_STRIP_COUNT = 3
_STRIP_SIZE = 256  # pixels


def sample_style_image(style: np.ndarray, painting_area: int) -> np.ndarray:
    """Resize, subsample or pad float `style` (H, W, 3), so that its Gram matrices are cheap and keep their
    meaning.
    """
    # One larger than the painting is a finer scan, whose strokes would come out too large.
    scale = (max(painting_area, _PAPER_AREA) / style[..., 0].size) ** 0.5
    if scale < 1:
        style = resize(style, [max(1, round(size * scale)) for size in style.shape[:2]], anti_aliasing=True)
    for axis, length in enumerate(style.shape[:2]):
        if length > _STRIP_COUNT * _STRIP_SIZE:
            starts = np.linspace(0, length - _STRIP_SIZE, _STRIP_COUNT, dtype=int)
            style = style.take((starts[:, None] + np.arange(_STRIP_SIZE)).ravel(), axis)
    return np.pad(style, [*((0, max(0, _MIN_SIZE - n)) for n in style.shape[:2]), (0, 0)], "symmetric")


@enable_determinism()
def compute_style_grams(vgg: VggFeatures, rgb: np.ndarray, blocks: int = 5) -> list[Tensor]:
    """Return the Gram matrix of float `rgb` (H, W, 3) in each of the first `blocks` VGG16 blocks."""
    return [compute_gram(feature) for feature in vgg.extract_features(rgb, blocks)]


@enable_determinism()
def compute_intact_grams(vgg: VggFeatures, masked_image: MaskedImage, seed: int) -> list[Tensor]:
    """Return Gram matrices over the intact paint.

    The holes are filled first, so that their outlines add no style.
    """
    targets = []
    for block, feature in enumerate(
        vgg.extract_features(match_patches(masked_image, masked_image.frame, 3, seed))
    ):
        # The exponent nearly excludes positions that touch a hole, yet some weight remains in dense damage.
        weights = compute_block_means(~masked_image.invalid_mask, 2**block).astype(np.float64) ** 8
        targets.append(compute_gram(ops.cast(feature, "float32") * np.sqrt(weights / weights.mean())[..., None]))
    return targets
