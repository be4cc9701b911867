"""What an exported model takes and returns. docs/serving.md is the contract."""

import io
from collections.abc import Iterator

import numpy as np
from PIL import Image

from dipst_tf.core.runtime import keras, tf
from dipst_tf.networks.generator import Generator
from dipst_tf.networks.inference import freeze_generator
from dipst_tf.serving import BYTES_SIGNATURE, DEFAULT_SIGNATURE, FLOAT_SIGNATURE, codecs
from dipst_tf.serving.guards import UNEQUAL_SIZES_MESSAGE, require_condition, require_pixel_limit, validate_inputs

_WARMUP_SIZE = 256  # pixels


def get_pixel_limit(architecture: str) -> int:
    """The most pixels in one request. Attention's memory grows with their square."""
    return (768 if architecture == "attention" else 2048) ** 2


def build_archive(generator: Generator) -> keras.export.ExportArchive:
    """Return an archive with the three signatures."""
    inpaint = freeze_generator(generator)
    limit = get_pixel_limit(generator.architecture)

    def restore_uint8(image: tf.Tensor, mask: tf.Tensor) -> dict[str, tf.Tensor]:
        image, mask = validate_inputs(image, mask, limit)
        restored = inpaint(tf.cast(image, tf.float32) / 255, mask > 0)
        return {"restored": tf.cast(tf.round(restored * 255), tf.uint8)}

    def restore_float(image: tf.Tensor, mask: tf.Tensor) -> dict[str, tf.Tensor]:
        image, mask = validate_inputs(image, mask, limit)
        in_range = (mask > 0) | ((image >= 0) & (image <= 1))
        (image,) = require_condition(in_range, "The image holds values outside 0 to 1.", image)
        return {"restored": inpaint(image, mask > 0)}

    def restore_file(files: tuple[tf.Tensor, tf.Tensor]) -> tf.Tensor:
        rgba = codecs.decode_image(files[0])
        hole_mask = codecs.decode_mask(files[1])
        rgba, hole_mask = require_condition(
            tf.shape(rgba)[:2] == tf.shape(hole_mask)[:2], UNEQUAL_SIZES_MESSAGE, rgba, hole_mask
        )
        rgb = restore_uint8(rgba[None, ..., :3], tf.cast(hole_mask, tf.uint8)[None])["restored"][0]
        return codecs.encode_png(tf.concat([rgb, tf.where(hole_mask, np.uint8(255), rgba[..., 3:])], axis=-1))

    def restore_bytes(image_bytes: tf.Tensor, mask_bytes: tf.Tensor) -> dict[str, tf.Tensor]:
        files = [tf.ensure_shape(tensor, [None]) for tensor in (image_bytes, mask_bytes)]
        files = require_condition(tf.size(files[0]) == tf.size(files[1]), "Send one mask for each image.", *files)
        for index in (0, 1):
            sizes = tf.map_fn(
                codecs.read_image_size, files[index], fn_output_signature=tf.TensorSpec([2], tf.int64)
            )
            files = require_pixel_limit(limit, 1, sizes, *files)
        restored = tf.map_fn(restore_file, tuple(files), fn_output_signature=tf.string, parallel_iterations=1)
        return {"restored_bytes": restored}

    def build_input_specs(dtype: tf.DType) -> list[tf.TensorSpec]:
        return [
            tf.TensorSpec([None, None, None, 3], dtype, "image"),
            tf.TensorSpec([None, None, None, 1], tf.uint8, "mask"),
        ]

    archive = keras.export.ExportArchive()
    archive.add_endpoint(DEFAULT_SIGNATURE, restore_uint8, build_input_specs(tf.uint8))
    archive.add_endpoint(FLOAT_SIGNATURE, restore_float, build_input_specs(tf.float32))
    files = [tf.TensorSpec([None], tf.string, name) for name in ("image_bytes", "mask_bytes")]
    archive.add_endpoint(BYTES_SIGNATURE, restore_bytes, files)
    return archive


def build_warmup_inputs() -> Iterator[tuple[str, dict[str, np.ndarray]]]:
    """One request for each signature."""
    mask = np.pad(np.full((_WARMUP_SIZE // 2,) * 2, 255, np.uint8), _WARMUP_SIZE // 4)
    image = np.dstack([255 - mask] * 3)
    yield DEFAULT_SIGNATURE, {"image": image[None], "mask": mask[None, ..., None]}
    yield FLOAT_SIGNATURE, {"image": image[None] / np.float32(255), "mask": mask[None, ..., None]}
    png = io.BytesIO()
    Image.fromarray(mask).save(png, "PNG")
    yield BYTES_SIGNATURE, dict.fromkeys(["image_bytes", "mask_bytes"], np.array([png.getvalue()], object))
