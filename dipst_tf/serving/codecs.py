"""PNG and JPEG inside the exported graph."""

from dipst_tf.core.runtime import tf
from dipst_tf.masks import binarization
from dipst_tf.serving.guards import require_condition

_PNG_PREFIX = b"\x89PNG\r\n\x1a\n\x00\x00\x00\rIHDR"


def _is_png(file: tf.Tensor) -> tf.Tensor:
    return tf.strings.substr(file, 0, len(_PNG_PREFIX)) == _PNG_PREFIX


def _read_png_header(file: tf.Tensor) -> tf.Tensor:
    """The width, the height, and the bit depth in the high byte of a third number."""
    header = tf.strings.substr(file, len(_PNG_PREFIX), 12)
    return tf.cast(tf.io.decode_raw(header, tf.int32, little_endian=False, fixed_length=12), tf.int64)


def read_image_size(file: tf.Tensor) -> tf.Tensor:
    """The height and width, from the header alone: a small file may decode to a huge image."""
    (file,) = require_condition(
        _is_png(file) | tf.io.is_jpeg(file), "Send each image as a PNG or JPEG file.", file
    )
    return tf.cond(
        _is_png(file), lambda: _read_png_header(file)[1::-1], lambda: tf.io.extract_jpeg_shape(file, tf.int64)[:2]
    )


def decode_image(file: tf.Tensor) -> tf.Tensor:
    """Decode a PNG or JPEG `file` to uint8 RGBA (H, W, 4)."""

    def decode_png() -> tf.Tensor:
        message = "A 16-bit PNG would lose depth here. Send its values to the signature restore_float."
        return tf.io.decode_png(require_condition(_read_png_header(file)[2] < 16 << 24, message, file)[0], 4)

    def decode_jpeg() -> tf.Tensor:
        rgb = tf.io.decode_jpeg(file, 3, dct_method="INTEGER_ACCURATE")  # as Pillow and viewers decode it
        return tf.pad(rgb, [[0, 0], [0, 0], [0, 1]], constant_values=255)

    return tf.cond(_is_png(file), decode_png, decode_jpeg)


def decode_mask(file: tf.Tensor) -> tf.Tensor:
    """Return a boolean mask (H, W, 1), True where the file is not dark, or on a transparent layer,
    where it is opaque.
    """
    rgba = tf.cast(decode_image(file), tf.float32)
    xp = tf.experimental.numpy
    intensity = tf.reduce_max(rgba[..., :3], axis=-1)
    opaque = rgba[..., 3] > tf.reduce_max(rgba[..., 3]) / 2
    labelled = binarization.has_hard_edges(intensity, xp) & (tf.reduce_min(intensity) == 0)
    bright = intensity > tf.where(labelled, 0.0, tf.reduce_max(intensity) / 2)
    return tf.where(
        binarization.is_stroke_layer(intensity, opaque, 255 * binarization.MIN_CONTRAST, xp), opaque, bright
    )[..., None]


def encode_png(rgba: tf.Tensor) -> tf.Tensor:
    """Encode uint8 `rgba` (H, W, 4) as a PNG, with alpha only if it is used."""
    return tf.io.encode_png(rgba[..., : tf.where(tf.reduce_all(rgba[..., 3] == 255), 3, 4)])
