"""Requests that the export's tests and the gRPC tests share."""

import io

import numpy as np
from conftest import make_hole_mask, make_test_image
from PIL import Image

from dipst_tf.core.runtime import tf
from dipst_tf.serving import messages


def make_image_inputs(height, width, count=1):
    image = np.stack([make_test_image(height, width, top=40 * number) for number in range(count)])
    mask = np.stack([np.roll(make_hole_mask(height, width), 9 * number, 1) for number in range(count)])
    return {"image": image, "mask": mask[..., None].astype(np.uint8)}


def encode_image(pixels, kind="PNG"):
    Image.fromarray(pixels).save(file := io.BytesIO(), kind)
    return file.getvalue()


def make_file_inputs(images, masks):
    return {"image_bytes": np.array(images, object), "mask_bytes": np.array(masks, object)}


def decode_image(content):
    return np.array(Image.open(io.BytesIO(content)))


def make_malformed_requests():
    """Each must get INVALID_ARGUMENT: (signature, inputs) by name."""
    image, mask = make_image_inputs(20, 24).values()
    png, mask_png, huge = (
        encode_image(image[0]),
        encode_image(make_hole_mask(20, 24)),
        encode_image(np.zeros((2100, 2100), bool)),
    )
    arrays = {
        "rank 3": (image[0], mask[0]),
        "rank 5 mask": (image, mask[None]),
        "four channels": (np.concatenate([image, mask], -1), mask),
        "three-channel mask": (image, image),
        "unequal sizes": (image, mask[:, 1:]),
        "a mask that would broadcast": (image, mask[:, :1, :1]),
        "unequal counts": (np.concatenate([image, image]), mask),
        "empty batch": (image[:0], mask[:0]),
        "no rows": (image[:, :0], mask[:, :0]),
        "too many pixels": (np.zeros((1, 2049, 2048, 3), np.uint8), np.zeros((1, 2049, 2048, 1), np.uint8)),
        "a sliver that pads to too many": (
            np.zeros((1, 1, 70000, 3), np.uint8),
            np.zeros((1, 1, 70000, 1), np.uint8),
        ),
    }
    encodings = {
        "not a picture": ([b"hello"], [mask_png]),
        "no bytes": ([b""], [mask_png]),
        "a cut PNG": ([png[:100]], [mask_png]),
        "a cut header": ([png[:18]], [mask_png]),
        "a cut JPEG": ([encode_image(image[0], "JPEG")[:700]], [mask_png]),
        "16 bits": ([encode_image(image[0, ..., 0].astype(np.uint16) * 257)], [mask_png]),
        "a small file of too many pixels": ([huge], [huge]),
        "a mask of too many pixels": ([png], [huge]),
        "unequal files": ([png], [encode_image(make_hole_mask(20, 25))]),
        "a mask missing": ([png, png], [mask_png]),
        "no files": ([], []),
        "rank 2 files": ([[png]], [[mask_png]]),
    }
    floats = {
        "0 to 255": image.astype(np.float32),
        "NaN": image * np.float32("nan"),
        "rank 3 floats": image[0] / np.float32(255),
    }
    return (
        {name: ("serving_default", {"image": first, "mask": other}) for name, (first, other) in arrays.items()}
        | {name: ("restore_bytes", make_file_inputs(*pair)) for name, pair in encodings.items()}
        | {name: ("restore_float", {"image": values, "mask": mask}) for name, values in floats.items()}
    )


def make_predict_request(name, version, signature, inputs):
    """Made by TF Serving's own classes, and so independent of our client."""
    spec = {"name": name, "signature_name": signature, "version": None if version is None else {"value": version}}
    tensors = {key: tf.make_tensor_proto(value) for key, value in inputs.items()}
    return messages.predict_pb2.PredictRequest(model_spec=spec, inputs=tensors)
