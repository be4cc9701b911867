"""The weights of DINOv2-small (Oquab et al. 2023, arXiv:2304.07193). Nothing here loads TensorFlow."""

from pathlib import Path

import numpy as np
import safetensors

from dipst_tf.networks.weights import DINOV2

PATCH_SIZE = 14  # pixels
WIDTH = 384  # channels
OUTPUT_BLOCKS = 3, 6, 9
"""The blocks, counted from 1, whose tokens are used. The last three of its twelve are never run."""
POSITIONS = "embeddings.position_embeddings"
CLASS_TOKEN = "embeddings.cls_token"

_AFFINE_LAYERS = (
    *("norm1", "attention.attention.query", "attention.attention.key", "attention.attention.value"),
    *("attention.output.dense", "norm2", "mlp.fc1", "mlp.fc2"),
)
_BLOCK_WEIGHTS = (
    *(f"{layer}.{part}" for layer in _AFFINE_LAYERS for part in ("weight", "bias")),
    *("layer_scale1.lambda1", "layer_scale2.lambda1"),
)
NETWORK_WEIGHTS = (
    *(f"embeddings.patch_embeddings.projection.{part}" for part in ("weight", "bias")),
    *(f"encoder.layer.{block}.{name}" for block in range(max(OUTPUT_BLOCKS)) for name in _BLOCK_WEIGHTS),
)


def read_dinov2(path: Path, names: tuple[str, ...]) -> dict[str, np.ndarray]:
    """Return the float32 arrays of those `names`, in PyTorch's layout."""
    try:
        with safetensors.safe_open(path, "numpy") as file:
            return {name: file.get_tensor(name) for name in names}
    except (OSError, safetensors.SafetensorError) as error:
        raise DINOV2.make_read_error(path, error) from error
