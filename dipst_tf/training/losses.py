"""The GAN's losses. Images are on [-1, 1], and each loss is a mean over the whole batch."""

from collections.abc import Sequence

from dipst_tf.core.backend import Tensor, ops
from dipst_tf.networks.vgg import normalize_features

PERCEPTUAL_BLOCK_COUNT = 4
_TEXTURE_BLOCK_COUNT = 3
_TEXTURE_TILES_PER_SIDE = 4


def compute_discriminator_hinge(real_scores: Tensor, fake_scores: Tensor) -> Tensor:
    """Return mean(relu(1 - real)) + mean(relu(1 + fake)), over all elements of two score maps."""
    return ops.mean(ops.relu(1 - real_scores)) + ops.mean(ops.relu(1 + fake_scores))


def compute_generator_hinge(fake_scores: Tensor) -> Tensor:
    """Return the negative mean of the score map."""
    return -ops.mean(fake_scores)


def compute_l1(prediction: Tensor, truth: Tensor) -> Tensor:
    """Return the mean absolute difference of two images (N, H, W, 3)."""
    return ops.mean(ops.abs(prediction - truth))


def compute_l2(prediction: Tensor, truth: Tensor) -> Tensor:
    """Return the mean squared difference of two images (N, H, W, 3)."""
    return ops.mean(ops.square(prediction - truth))


def compute_perceptual_loss(features: Sequence[Tensor], true_features: Sequence[Tensor]) -> Tensor:
    """The squared distance of unit-length VGG16 features, averaged over positions and blocks."""
    return sum(
        ops.mean(ops.sum(ops.square(normalize_features(first) - normalize_features(second)), axis=-1))
        for first, second in zip(features, true_features, strict=True)
    ) / len(features)


def compute_texture_loss(features: Sequence[Tensor], true_features: Sequence[Tensor]) -> Tensor:
    """The squared distance of Gram matrices in each of 4 x 4 tiles, which compares texture but not position."""

    def compute_tile_grams(feature: Tensor) -> Tensor:
        batch, height, width, channels = feature.shape
        tiled = (
            batch,
            _TEXTURE_TILES_PER_SIDE,
            height // _TEXTURE_TILES_PER_SIDE,
            _TEXTURE_TILES_PER_SIDE,
            width // _TEXTURE_TILES_PER_SIDE,
            channels,
        )
        tiles = ops.reshape(ops.cast(normalize_features(feature), feature.dtype), tiled)
        return ops.cast(ops.einsum("biyjxc,biyjxd->bijcd", tiles, tiles), "float32") / (tiled[2] * tiled[4])

    pairs = zip(features[:_TEXTURE_BLOCK_COUNT], true_features, strict=False)
    return sum(
        ops.mean(ops.sum(ops.square(compute_tile_grams(first) - compute_tile_grams(second)), axis=(3, 4)))
        for first, second in pairs
    )
