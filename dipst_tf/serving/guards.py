"""Checks inside the exported graph. A server reports each failure as INVALID_ARGUMENT."""

from dipst_tf.core.runtime import tf
from dipst_tf.networks.generator import SIZE_MULTIPLE

UNEQUAL_SIZES_MESSAGE = "The image and the mask differ in size."
_MIN_COUNTED_SIZE = 64  # on less, the convolutions' own padding takes most of the memory


def require_condition(condition: tf.Tensor, message: str, *tensors: tf.Tensor) -> list[tf.Tensor]:
    """Return `tensors` with a dependency on the assertion, so that no work starts on an invalid request."""
    with tf.control_dependencies([tf.debugging.Assert(tf.reduce_all(condition), [message])]):
        return [tf.identity(tensor) for tensor in tensors]


def require_pixel_limit(limit: int, count: tf.Tensor, sizes: tf.Tensor, *tensors: tf.Tensor) -> list[tf.Tensor]:
    """Assert that `count` images of each of `sizes` (..., 2) have at least 1 and at most `limit`
    pixels in total.
    """
    sizes = tf.cast(sizes, tf.float64)
    padded = tf.maximum(tf.math.ceil(sizes / SIZE_MULTIPLE) * SIZE_MULTIPLE, _MIN_COUNTED_SIZE)
    pixels = tf.cast(count, tf.float64) * tf.reduce_sum(tf.reduce_prod(padded, axis=-1))
    filled = require_condition((pixels > 0) & (tf.reduce_min(sizes) > 0), "The request holds no pixels.", *tensors)
    return require_condition(
        pixels <= limit, f"The request is over this model's limit of {limit} pixels.", *filled
    )


def validate_inputs(image: tf.Tensor, mask: tf.Tensor, limit: int) -> list[tf.Tensor]:
    """Return `image` (N, H, W, 3) and `mask` (N, H, W, 1) once their shapes and the pixel `limit` are checked."""
    # A session does not enforce a signature's shapes, and a wrong rank would abort the server.
    image = tf.ensure_shape(image, [None, None, None, 3])
    mask = tf.ensure_shape(mask, [None, None, None, 1])
    shape = tf.shape(image)
    pair = require_condition(shape[:3] == tf.shape(mask)[:3], UNEQUAL_SIZES_MESSAGE, image, mask)
    return require_pixel_limit(limit, shape[0], shape[1:3], *pair)
