"""Reads torchvision's VGG16 convolutions."""

import numpy as np
import safetensors

from dipst_tf.networks.weights import VGG16

_TORCH_INDICES = (0, 2, 5, 7, 10, 12, 14, 17, 19, 21, 24, 26, 28)


def load_weights() -> list[np.ndarray]:
    """Kernels and biases in the order and layout of `keras.applications.VGG16`."""
    path = VGG16.find()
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
        raise VGG16.make_read_error(path, error) from error
