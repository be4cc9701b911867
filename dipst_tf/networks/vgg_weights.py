"""Finds torchvision's VGG16 convolutions: in a file the user names, in the cache, or on the hub."""

import json
from pathlib import Path
from typing import BinaryIO

import numpy as np
import safetensors
import safetensors.numpy

from dipst_tf.networks.hub import HubWeights

_HUB = HubWeights(
    title="VGG16",
    hub_file="timm/vgg16.tv_in1k/model.safetensors",
    revision="b8d8aa2dd860af9233c8c67385a8097fd6c35d3f",
    megabytes=59,
    cache_name="vgg16_features.safetensors",
    path_variable="DIPST_VGG16",
)
# The convolutions are the first 59 MB of that 553 MB file's data, so only those are fetched.
_CONVOLUTION_BYTES = 58_858_752
_CONVOLUTION_SHA256 = "d649de3c8126095cbd4ddf98051ee4c6eb54127548e4623473d5a202c46418fe"
_TORCH_INDICES = (0, 2, 5, 7, 10, 12, 14, 17, 19, 21, 24, 26, 28)


def find_vgg16() -> Path:
    """The safetensors file to load, downloaded on first use."""
    return _HUB.find_file(_download_convolutions)


def load_weights() -> list[np.ndarray]:
    """Kernels and biases in the order and layout of `keras.applications.VGG16`."""
    path = find_vgg16()
    try:
        with safetensors.safe_open(path, "numpy") as file:
            return [
                array
                for index in _TORCH_INDICES
                for array in (
                    file.get_tensor(f"features.{index}.weight").transpose(2, 3, 1, 0),
                    file.get_tensor(f"features.{index}.bias"),
                )
            ]
    except (OSError, safetensors.SafetensorError) as error:
        raise _HUB.make_read_error(path, error) from error


def _download_convolutions() -> bytes:
    def read_convolutions(file: BinaryIO) -> tuple[dict, bytes]:
        return json.loads(file.read(int.from_bytes(file.read(8), "little"))), file.read(_CONVOLUTION_BYTES)

    header, data = _HUB.read_remote(read_convolutions)
    _HUB.verify_download(data, _CONVOLUTION_SHA256)
    return safetensors.numpy.save(
        {
            name: np.frombuffer(data[slice(*entry["data_offsets"])], "<f4").reshape(entry["shape"])
            for name, entry in header.items()
            if name.startswith("features.")
        }
    )
