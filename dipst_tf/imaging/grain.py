"""Surface texture that can be laid over any colour: the grain of plain paint, or patches of a chosen source."""

import abc
import itertools

import cv2
import numpy as np

from dipst_tf.imaging.filters import average_channels, blur
from dipst_tf.imaging.masked_image import MaskedImage
from dipst_tf.imaging.patch_synthesis import OverlapAddBuffer
from dipst_tf.imaging.regions import Box, find_bounding_box

_MIN_PATCH_SIZE = 4  # pixels
_PATCH_SIZE_RANGE = 24, 64  # pixels
_PATCHES_PER_SIDE = 32  # of the image, within that range
_MAX_PATCH_COUNT = 400
_PLAIN_FRACTION = 0.3  # of the patches, those with the weakest forms
_CHOICE_COUNT = 12  # the patches nearest in colour, which supply one position
_RESIDUAL_SIGMA = 0.2  # patch sizes; the residual of this blur is the texture
_FORM_SIGMA = 0.06  # patch sizes; what this blur leaves of the residual is a form
_DARK_OFFSET = 0.25  # on [0, 1]; a texture's amplitude is proportional to the colour plus this
_LIGHTNESS_WEIGHT = 0.5  # in a colour distance, relative to hue
_MAX_GAIN = 1.25
_MAX_GRAIN_CONTRAST = 0.045  # RMS, relative to the brightness; bolder brushwork would look like noise


class Texture(abc.ABC):
    """Holds float32 `patches` (N, S, S, 3) as their mean colours and residuals. It is false if there are none."""

    def __init__(self, patches: np.ndarray) -> None:
        self.patch_size = patches.shape[1]
        self._colours = patches.mean(axis=(1, 2))
        self._residuals = np.zeros_like(patches)
        for residual, patch in zip(self._residuals, patches, strict=True):
            residual[:] = patch - blur(patch, _RESIDUAL_SIGMA * self.patch_size)

    def __bool__(self) -> bool:
        return len(self._colours) > 0

    @abc.abstractmethod
    def _draw_patch(self, choices: np.ndarray, colour: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """Return a residual (S, S, 3) for `colour` (3,), from the patches with the indices `choices`."""

    def synthesize(self, base: np.ndarray, target_mask: np.ndarray, window: Box, seed: int) -> np.ndarray:
        """Return a residual (H, W, 3) for the colours of float `base` (H, W, 3), where `target_mask` is True.

        Both arrays cover `window`. Two windows agree wherever they are over `patch_size` from their edges.
        """
        if not self:
            return np.zeros_like(base)
        size = self.patch_size
        stride = size - size // 3
        buffer = OverlapAddBuffer((window.height + 2 * size, window.width + 2 * size, 3), size, size - stride)
        frame = Box(0, 0, window.height, window.width)
        tops, lefts = (
            range((start - size) // stride * stride + stride, end, stride)
            for start, end in (window[::2], window[1::2])
        )
        for top, left in itertools.product(tops, lefts):
            patch_box = Box(0, 0, size, size).translate(top - window.top, left - window.left)
            visible = patch_box.expand(0, frame).slices
            if target_mask[visible].any():
                colour = base[visible][target_mask[visible]].mean(axis=0).clip(0)
                differences = self._colours - colour
                differences -= (1 - _LIGHTNESS_WEIGHT) * average_channels(differences)
                choices = np.argsort(np.square(differences).sum(axis=1))[:_CHOICE_COUNT]
                rng = np.random.default_rng([seed, top + size, left + size])
                buffer.add_patch(patch_box.translate(size, size).slices, self._draw_patch(choices, colour, rng))
        return buffer.normalize()[size:-size, size:-size]


class PlainGrain(Texture):
    """Noise with the power spectrum of plain paint (Galerne et al. 2011, doi:10.1109/TIP.2010.2052822).

    Its phases are random, so it cannot hold a copy of any form.
    """

    def __init__(self, masked_image: MaskedImage, box: Box, seed: int) -> None:
        """Sample the valid paint in `box`, and keep the patches with the weakest forms."""
        super().__init__(_sample_patches(masked_image, box, ~masked_image.invalid_mask[box.slices], seed))
        brightness = self._colours.mean(axis=1) + np.float32(_DARK_OFFSET)
        relative_residuals = average_channels(self._residuals)[..., 0] / brightness[:, None, None]
        # The peak and not the mean, since a form such as an eye covers little of its patch.
        form_contrasts = [abs(blur(item, _FORM_SIGMA * self.patch_size)).max() for item in relative_residuals]
        kept = np.argsort(form_contrasts)[: max(1, round(_PLAIN_FRACTION * len(form_contrasts)))]
        self._colours = self._colours[kept]
        grains = relative_residuals[kept]
        grains /= np.maximum(grains.std(axis=(1, 2), keepdims=True) / _MAX_GRAIN_CONTRAST, 1)
        self._powers = np.square(abs(np.fft.rfft2(grains, norm="ortho")))

    def _draw_patch(self, choices: np.ndarray, colour: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        noise = rng.standard_normal((self.patch_size,) * 2, np.float32)
        grain = np.fft.irfft2(np.sqrt(self._powers[choices].mean(axis=0)) * np.fft.rfft2(noise), noise.shape)
        return grain[..., None] * (colour + np.float32(_DARK_OFFSET))


class SourceTexture(Texture):
    """Patches of the valid paint under a mask, whatever they show."""

    def __init__(self, masked_image: MaskedImage, source_mask: np.ndarray, seed: int) -> None:
        """`source_mask` is boolean (H, W), and has a True pixel."""
        box = find_bounding_box(source_mask)
        usable_mask = source_mask[box.slices] & ~masked_image.invalid_mask[box.slices]
        super().__init__(_sample_patches(masked_image, box, usable_mask, seed))

    def _draw_patch(self, choices: np.ndarray, colour: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        index = rng.choice(choices)
        gain = (colour.mean() + _DARK_OFFSET) / (self._colours[index].mean() + _DARK_OFFSET)
        step = rng.choice([1, -1])  # a half turn keeps the direction of the brushwork
        return min(gain, _MAX_GAIN) * self._residuals[index, ::step, ::step]


def _sample_patches(masked_image: MaskedImage, box: Box, usable_mask: np.ndarray, seed: int) -> np.ndarray:
    """Return random patches (N, S, S, 3) from `usable_mask`, which covers `box`. S halves until enough fit."""
    rng = np.random.default_rng(seed)
    size = int(np.clip(max(masked_image.hole_mask.shape) // _PATCHES_PER_SIDE, *_PATCH_SIZE_RANGE))
    while True:
        square = np.ones((size, size), np.uint8)
        fitting_mask = cv2.erode(
            usable_mask.view(np.uint8), square, anchor=(0, 0), borderType=cv2.BORDER_CONSTANT, borderValue=0
        )
        step = size // _MIN_PATCH_SIZE
        corners = rng.permutation(step * np.argwhere(fitting_mask[::step, ::step]))[:_MAX_PATCH_COUNT]
        if len(corners) >= _CHOICE_COUNT or size < 2 * _MIN_PATCH_SIZE:
            boxes = (Box(0, 0, size, size).translate(box.top + y, box.left + x) for y, x in corners)
            patches = [masked_image.read_region(patch_box)[0] for patch_box in boxes]
            return np.array(patches, np.float32).reshape(-1, size, size, 3)
        size //= 2
