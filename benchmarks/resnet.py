"""A perceptual distance in the features of a network that no method optimises: timm's ResNet50."""

import functools

import numpy as np
from huggingface_hub import hf_hub_download
from safetensors.numpy import load_file

from dipst_tf.core.runtime import tf
from dipst_tf.networks.vgg import normalize_features, standardize_rgb

_BLOCKS = (3, 4, 6)  # of the first three stages


@functools.cache
def _build_feature_extractor() -> tf.types.experimental.PolymorphicFunction:
    weights = load_file(hf_hub_download("timm/resnet50.a1_in1k", "model.safetensors"))

    def convolve(features: tf.Tensor, conv: str, norm: str, stride: int = 1) -> tf.Tensor:
        scale = weights[f"{norm}.weight"] / np.sqrt(weights[f"{norm}.running_var"] + 1e-5)
        kernel = weights[f"{conv}.weight"].transpose(2, 3, 1, 0) * scale
        border = [len(kernel) // 2] * 2
        convolved = tf.nn.conv2d(tf.pad(features, [[0, 0], border, border, [0, 0]]), kernel, stride, "VALID")
        return convolved + (weights[f"{norm}.bias"] - scale * weights[f"{norm}.running_mean"])

    @tf.function(input_signature=[tf.TensorSpec([1, None, None, 3])], autograph=False)
    def compute_stages(image: tf.Tensor) -> list[tf.Tensor]:
        outputs = [tf.nn.relu(convolve(standardize_rgb(image), "conv1", "bn1", 2))]
        features = tf.nn.max_pool2d(tf.pad(outputs[0], [[0, 0], [1, 1], [1, 1], [0, 0]]), 3, 2, "VALID")
        for stage, blocks in enumerate(_BLOCKS, 1):
            for block in range(blocks):
                name, stride, branch = f"layer{stage}.{block}", 2 if stage > 1 and not block else 1, features
                for n in (1, 2, 3):
                    branch = convolve(branch, f"{name}.conv{n}", f"{name}.bn{n}", stride if n == 2 else 1)
                    branch = branch if n == 3 else tf.nn.relu(branch)
                if not block:
                    features = convolve(features, f"{name}.downsample.0", f"{name}.downsample.1", stride)
                features = tf.nn.relu(features + branch)
            outputs.append(features)
        return outputs

    return compute_stages


def compute_resnet_distance(result: np.ndarray, truth: np.ndarray, hole_mask: np.ndarray) -> float:
    """The squared distance of unit-length features, averaged over the loss, the stem and three stages."""
    maps = [
        tf.image.resize(
            tf.reduce_sum((normalize_features(first) - normalize_features(other)) ** 2, -1, True), hole_mask.shape
        )
        for first, other in zip(
            _build_feature_extractor()(result[None]), _build_feature_extractor()(truth[None]), strict=True
        )
    ]
    return float(np.mean(maps, axis=0)[0][hole_mask].mean())
