"""Fixed input features of the U-Net generator: smooth fills to correct, and textures to mix."""

from dipst_tf.core.backend import Tensor, keras, ops

_PYRAMID_LEVEL_COUNT = 8  # spans a hole of 512 px
_FULL_CONFIDENCE_FRACTION = 1 / 64  # a block with this much valid paint keeps its own colour
_RELAXATION_COUNT = 3
_BOX_BLUR_SIZE = 5  # pixels; texture is what two such blurs remove
_MAX_TEXTURE_AMPLITUDE = 0.16  # stronger detail is an outline, which would be visibly duplicated
_SHIFTS = (29, -29, -53, 53, 110, -110)  # pixels; each also moves what the ones before it filled


def _to_homogeneous(image: Tensor, holes: Tensor) -> Tensor:
    """Return the intact paint (N, H, W, 4) with its validity as the last channel, for normalised convolution."""
    return ops.concatenate([image * (1 - holes), 1 - holes], axis=-1)


def _from_homogeneous(weighted: Tensor) -> Tensor:
    """Invert `_to_homogeneous`, after any linear filter."""
    return weighted[..., :3] / ops.maximum(weighted[..., 3:], 1e-12)


class _InputFeature(keras.layers.Layer):
    """A fixed function of an image (N, H, W, 3) and `holes` (N, H, W, 1) that favours `axis`: 1 is y,
    and 2 is x.
    """

    def __init__(self, axis: int) -> None:
        super().__init__(dtype="float32")
        self.axis = axis

    def compute_output_shape(self, image_shape: tuple, holes_shape: tuple) -> tuple:
        return image_shape


class SmoothFill(_InputFeature):
    """Push-pull interpolation of the intact colours into the holes (Gortler et al. 1996)."""

    def call(self, image: Tensor, holes: Tensor) -> Tensor:
        along = (2, 1) if self.axis == 1 else (1, 2)
        reductions = [(2, 2), along, along, *[(2, 2)] * _PYRAMID_LEVEL_COUNT]
        pyramid = [_to_homogeneous(image, holes)]
        for reduction in reductions:
            pyramid.append(ops.average_pool(pyramid[-1], reduction, reduction, "same"))
        fill = _from_homogeneous(pyramid.pop())
        for index, level in reversed(list(enumerate(pyramid))):
            _, height, width, _ = ops.shape(level)
            fill = keras.layers.UpSampling2D(reductions[index], dtype="float32")(fill)[:, :height, :width]
            confidence = ops.minimum(level[..., 3:] / _FULL_CONFIDENCE_FRACTION, 1)
            known_part = confidence * _from_homogeneous(level)
            for _ in range(_RELAXATION_COUNT if index else 1):
                fill = known_part + (1 - confidence) * ops.average_pool(fill, 3, 1, "same")
        return fill


class BorrowedStrokes(_InputFeature):
    """The fine detail of the intact paint, shifted into the holes along `axis`, so that lines along it
    continue.
    """

    def call(self, image: Tensor, holes: Tensor) -> Tensor:
        blurred = homogeneous = _to_homogeneous(image, holes)
        for window in 2 * [(1, _BOX_BLUR_SIZE), (_BOX_BLUR_SIZE, 1)]:
            blurred = ops.average_pool(blurred, window, 1, "same")
        detail = homogeneous[..., :3] - _from_homogeneous(blurred)
        texture = _to_homogeneous(_MAX_TEXTURE_AMPLITUDE * ops.tanh(detail / _MAX_TEXTURE_AMPLITUDE), holes)
        for axis in (self.axis, 3 - self.axis):  # the other axis applies only where a whole line is a hole
            for shift in _SHIFTS:
                texture = texture + (1 - texture[..., 3:]) * _shift_images(texture, axis, shift)
        return texture[..., :3]


def _shift_images(images: Tensor, axis: int, distance: int) -> Tensor:
    """Shift `images` (N, H, W, C) by `distance` pixels along `axis`, padding with 0."""
    margins, slices = [[0, 0]] * 4, [slice(None)] * 4
    margins[axis] = [max(distance, 0), max(-distance, 0)]
    slices[axis] = slice(None, -distance) if distance > 0 else slice(-distance, None)
    return ops.pad(images, margins)[tuple(slices)]
